#include "init/info_env.h"

#include "base/parameter.h"
#include "bootstrap/bootstrap.h"
#include "comm/calls.h"
#include "init/calls.h"
#include "init/runtime.h"
#include "objects/memory_kinds.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

/* What would be too long for an info value is cut. */
struct joined_arguments {
    char text[WEFT_MAX_INFO_VAL];
};

static struct joined_arguments join_arguments(int count, char **words)
{
    struct joined_arguments joined = {""};
    size_t length = 0;
    for (int i = 1; i < count && length < sizeof joined.text; i++)
        length += snprintf(joined.text + length, sizeof joined.text - length, "%s%s",
                           i > 1 ? " " : "", words[i]);
    return joined;
}

static struct joined_arguments own_arguments(void)
{
    struct joined_arguments joined = {""};
    int file = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return joined;
    off_t command_size = (off_t)strlen(program_invocation_name) + 1;
    ssize_t length = pread(file, joined.text, sizeof joined.text - 1, command_size);
    close(file);
    for (ssize_t i = 0; i < length - 1; i++)
        if (joined.text[i] == '\0')
            joined.text[i] = ' ';
    return joined;
}

static int describe_start(struct info *info, const char *command, struct joined_arguments arguments)
{
    struct utsname system;
    uname(&system);
    char directory[WEFT_MAX_INFO_VAL];
    TRY(info_set(info, "command", command));
    if (*arguments.text)
        TRY(info_set(info, "argv", arguments.text));
    TRY(info_set(info, "host", system.nodename));
    TRY(info_set(info, "arch", system.machine));
    if (getcwd(directory, sizeof directory))
        TRY(info_set(info, "wdir", directory));
    /* What the launcher was asked for. Parameters may not have been read yet. */
    const char *kinds = getenv("WEFT_MEMORY_ALLOC_KINDS");
    char requested[WEFT_MAX_INFO_VAL];
    snprintf(requested, sizeof requested, "%s", kinds ? kinds : "mpi,system");
    return info_set(info, MEMORY_KINDS_KEY, requested);
}

/* MPI_Info_create_env lacks the last three, since it must answer alike before and after MPI_Init.
 */
int info_env_fill(int thread_level)
{
    struct info *info = &environment_info;
    TRY(describe_start(info, program_invocation_name, own_arguments()));
    TRY(info_set_number(info, "maxprocs", this_job.size));
    TRY(info_set(info, "mpi_initial_errhandler", parameter_find("initial_errhandler")->text));
    return info_set(info, "thread_level", thread_level_name(thread_level));
}

int weft_info_create_env(int argc, char **argv, struct info **info)
{
    TRY(info_create(info));
    if (argc > 0 && argv)
        return info_finish(info, describe_start(*info, argv[0], join_arguments(argc, argv)));
    return info_finish(info, describe_start(*info, program_invocation_name, own_arguments()));
}
