#include "dpm/spawn_command.h"

#include "base/error.h"
#include "bootstrap/bootstrap.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A command line. Once memory has run out, adding to it does nothing. */
struct spawn_command_line {
    char **items;
    size_t count;
    bool incomplete;
};

static PRINTF_LIKE(2, 3) void add(struct spawn_command_line *line, const char *format, ...)
{
    char **items =
        line->incomplete ? NULL : reallocarray(line->items, line->count + 2, sizeof(char *));
    if (items)
        line->items = items;
    va_list values;
    va_start(values, format);
    line->incomplete = !items || vasprintf(&items[line->count], format, values) < 0;
    va_end(values);
    if (!line->incomplete)
        items[++line->count] = NULL;
}

/* This library is in lib/ or in lib/weft/ABI/, and the tree may have moved. */
static int add_launcher(struct spawn_command_line *line)
{
    static const char *const candidates[] = {"../bin/mpiexec", "../../../bin/mpiexec"};
    Dl_info self;
    char home[PATH_MAX], path[PATH_MAX + 32];
    bool found = dladdr(candidates, &self) && realpath(self.dli_fname, home);
    for (size_t i = 0; found && i < COUNT_OF(candidates); i++) {
        snprintf(path, sizeof path, "%.*s/%s", (int)(strrchr(home, '/') - home), home,
                 candidates[i]);
        if (access(path, X_OK) == 0) {
            add(line, "%s", path);
            return 0;
        }
    }
    return fail(WEFT_ERR_SPAWN, "there is no bin/mpiexec beside this library; install all of Weft");
}

/* A command that is in none of the folders of `path` is left for mpiexec to find. */
static void add_command(struct spawn_command_line *line, const char *command, const char *folders)
{
    while (folders && *folders && *command != '/') {
        char path[PATH_MAX], folder[PATH_MAX];
        int length = (int)strcspn(folders, ":");
        snprintf(path, sizeof path, "%.*s", length, folders);
        if (realpath(path, folder) &&
            snprintf(path, sizeof path, "%s/%s", folder, command) < (int)sizeof path &&
            access(path, X_OK) == 0) {
            add(line, "%s", path);
            return;
        }
        folders += length + (folders[length] == ':');
    }
    add(line, "%s", command);
}

static bool names_hosts(const struct spawn_arguments *spawn)
{
    for (int i = 0; i < spawn->count; i++)
        if (info_get(spawn->infos[i], "host"))
            return true;
    return false;
}

static void add_program(struct spawn_command_line *line, const struct spawn_arguments *spawn,
                        int number)
{
    static const char *const options[][2] = {
        {"wdir", "--wdir="},
        {"host", "--host="},
        {"hostfile", "--hostfile="},
        {"mpi_initial_errhandler", "--env=WEFT_INITIAL_ERRHANDLER="}};
    const struct info *info = spawn->infos[number];
    add(line, "-n=%d", spawn->sizes[number]);
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (info_get(info, options[i][0]))
            add(line, "%s%s", options[i][1], info_get(info, options[i][0]));
    if (!info_get(info, "host") && names_hosts(spawn))
        add(line, "--host=localhost"); /* or it would take the first program's */

    char *const *arguments = spawn->arguments ? spawn->arguments[number] : NULL;
    int count = 0;
    while (arguments && arguments[count])
        count++;
    add(line, "--argc=%d", 1 + count);
    add(line, "--");
    add_command(line, spawn->commands[number], info_get(info, "path"));
    for (int i = 0; i < count; i++)
        add(line, "%s", arguments[i]);
}

static int write_command_line(struct spawn_command_line *line, const struct spawn_arguments *spawn)
{
    TRY(add_launcher(line));
    add(line, "--usize=%d", this_job.universe_size);
    for (int i = 0; i < spawn->count; i++) {
        if (i > 0)
            add(line, ":");
        add_program(line, spawn, i);
    }
    return line->incomplete ? fail_no_memory("a command line") : 0;
}

int spawn_start_launcher(const struct spawn_arguments *spawn, const char *port,
                         struct child_launcher **child)
{
    struct spawn_command_line line = {0};
    int error = write_command_line(&line, spawn);
    if (!error)
        error = child_launcher_start(line.items, port, child);
    for (size_t i = 0; i < line.count; i++)
        free(line.items[i]);
    free(line.items);
    return error;
}
