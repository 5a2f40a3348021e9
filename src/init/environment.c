/* Versions, the host, the clock, memory, and how the process was started. */
#include "init/environment.h"

#include "base/clock.h"
#include "base/parameter.h"
#include "bootstrap/bootstrap.h"
#include "comm/calls.h"
#include "init/calls.h"
#include "init/runtime.h"
#include "memory/huge_pages.h"
#include "memory/registration.h"
#include "objects/info.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { MPI_MAJOR = 5, MPI_MINOR = 0 };

int weft_get_version(int *version, int *subversion)
{
    *version = MPI_MAJOR;
    *subversion = MPI_MINOR;
    return 0;
}

int weft_get_library_version(char *version, int *resultlen)
{
    *resultlen = snprintf(version, WEFT_MAX_LIBRARY_VERSION_STRING, "Weft %s (MPI %d.%d)",
                          WEFT_VERSION, MPI_MAJOR, MPI_MINOR);
    return 0;
}

int weft_get_processor_name(char *name, int *resultlen)
{
    struct utsname system;
    uname(&system);
    *resultlen = snprintf(name, WEFT_MAX_PROCESSOR_NAME, "%s", system.nodename);
    return 0;
}

double weft_wtime(void)
{
    return (double)clock_now() / SECOND;
}

double weft_wtick(void)
{
    struct timespec resolution;
    clock_getres(CLOCK_MONOTONIC, &resolution);
    return (double)resolution.tv_sec + (double)resolution.tv_nsec / SECOND;
}

int weft_alloc_mem(int64_t size, struct info *info, void **baseptr)
{
    if (size < 0)
        return fail(WEFT_ERR_ARG, "size is %" PRId64 ", but must not be negative", size);
    int64_t alignment = info_get_number(info, "mpi_minimum_memory_alignment", CACHE_LINE);
    if (alignment < CACHE_LINE || (alignment & (alignment - 1)))
        alignment = CACHE_LINE;
    *baseptr = huge_pages_allocate((size_t)size, (size_t)alignment);
    if (!*baseptr && posix_memalign(baseptr, alignment, MAX(size, 1)))
        return fail(WEFT_ERR_NO_MEM, "there is no room for %" PRId64 " bytes; ask for less", size);
    registrations_own_block(*baseptr, (size_t)size);
    return 0;
}

int weft_free_mem(void *base)
{
    registrations_disown_block(base);
    if (!huge_pages_free(base))
        free(base);
    return 0;
}

/* What would be too long for an info value is cut. */
struct arguments {
    char text[WEFT_MAX_INFO_VAL];
};

static struct arguments join_arguments(int count, char **words)
{
    struct arguments joined = {""};
    size_t length = 0;
    for (int i = 1; i < count && length < sizeof joined.text; i++)
        length += snprintf(joined.text + length, sizeof joined.text - length, "%s%s",
                           i > 1 ? " " : "", words[i]);
    return joined;
}

static struct arguments own_arguments(void)
{
    struct arguments joined = {""};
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

static int describe_start(struct info *info, const char *command, struct arguments arguments)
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
    return info_set(info, MEMORY_KINDS_KEY, MEMORY_KINDS);
}

/* MPI_Info_create_env lacks the last three, since it must answer alike before and after MPI_Init.
 */
int environment_publish(int thread_level)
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
