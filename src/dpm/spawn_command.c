#include "dpm/spawn_command.h"

#include "base/error.h"
#include "base/installation.h"
#include "bootstrap/bootstrap.h"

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
    bool adds_hosts;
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

static int add_launcher(struct spawn_command_line *line)
{
    char path[PATH_MAX];
    if (!installation_path("bin/mpiexec", path) || access(path, X_OK) != 0)
        return fail(WEFT_ERR_SPAWN,
                    "cannot find bin/mpiexec beside this library (%m); install all of Weft");
    add(line, "%s", path);
    return 0;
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

/* An info key, under the names that the standard, Open MPI, PMIx and Hydra give it. */
struct spawn_key {
    const char *option; /* of mpiexec; the value follows, unless this is a KEY_FLAG */
    enum { KEY_TEXT, KEY_FLAG, KEY_LINES, KEY_NEW_HOSTS } kind;
    const char *names[5];
};

static const struct spawn_key program_keys[] = {
    {"--soft=", KEY_TEXT, {"soft"}},
    {"--wdir=", KEY_TEXT, {"wdir", "PMIX_WDIR", "pmix.wdir"}},
    {"--host=", KEY_TEXT, {"host", "hosts", "PMIX_HOST", "pmix.host"}},
    {"--hostfile=", KEY_TEXT, {"hostfile", "PMIX_HOSTFILE", "pmix.hostfile"}},
    {"--host=", KEY_NEW_HOSTS, {"add-host", "PMIX_ADD_HOST", "pmix.addhost"}},
    {"--hostfile=", KEY_NEW_HOSTS, {"add-hostfile", "PMIX_ADD_HOSTFILE", "pmix.addhostfile"}},
    {"--env=", KEY_LINES, {"env", "PMIX_ENVAR"}},
    {"--env=", KEY_LINES, {"ompi_param"}},
    {"--env=WEFT_INITIAL_ERRHANDLER=", KEY_TEXT, {"mpi_initial_errhandler"}},
    {"--env=WEFT_MEMORY_ALLOC_KINDS=", KEY_TEXT, {"mpi_memory_alloc_kinds"}},
};

/* The first command that has one of these decides for all. */
static const struct spawn_key job_keys[] = {
    {"--map-by=", KEY_TEXT, {"map_by", "PMIX_MAPBY", "pmix.mapby"}},
    {"--rank-by=", KEY_TEXT, {"rank_by", "PMIX_RANKBY", "pmix.rankby"}},
    {"--bind-to=", KEY_TEXT, {"bind_to", "PMIX_BINDTO", "pmix.bindto"}},
    {"--ppr=", KEY_TEXT, {"ppr", "PMIX_PPR", "pmix.ppr"}},
    {"--npernode=", KEY_TEXT, {"npernode"}},
    {"--pernode", KEY_FLAG, {"pernode"}},
    {"--display-map", KEY_FLAG, {"display_map", "PMIX_DISPLAY_MAP", "pmix.dispmap"}},
    {"--prefix=", KEY_TEXT, {"ompi_prefix", "PMIX_PREFIX", "pmix.prefix"}},
};

/* The name under which the info object has the key, or NULL. */
static const char *name_in(const struct info *info, const struct spawn_key *key)
{
    const char *const *name = key->names;
    while (*name && !info_get(info, *name))
        name++;
    return *name;
}

/* A name without a value is in the environment already, and would take the next word for one. */
static void add_settings(struct spawn_command_line *line, const char *option, const char *lines)
{
    while (*(lines += strspn(lines, "\r\n \t"))) {
        int length = (int)strcspn(lines, "\r\n");
        if (memchr(lines, '=', length))
            add(line, "%s%.*s", option, length, lines);
        lines += length;
    }
}

/* False if the info object lacks the key. */
static bool add_option(struct spawn_command_line *line, const struct info *info,
                       const struct spawn_key *key)
{
    const char *name = name_in(info, key);
    if (!name)
        return false;
    if (key->kind == KEY_LINES)
        add_settings(line, key->option, info_get(info, name));
    else if (key->kind != KEY_FLAG)
        add(line, "%s%s", key->option, info_get(info, name));
    else if (info_get_flag(info, name, info_get_number(info, name, info_is(info, name, "yes"))))
        add(line, "%s", key->option);
    line->adds_hosts |= key->kind == KEY_NEW_HOSTS;
    return true;
}

static void add_program(struct spawn_command_line *line, const struct spawn_arguments *spawn,
                        int number)
{
    const struct info *info = spawn->infos[number];
    add(line, "-n=%d", spawn->sizes[number]);
    for (size_t i = 0; i < COUNT_OF(program_keys); i++)
        add_option(line, info, &program_keys[i]);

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
    for (const struct spawn_key *key = job_keys; key < job_keys + COUNT_OF(job_keys); key++)
        for (int i = 0; i < spawn->count && !add_option(line, spawn->infos[i], key); i++)
            continue;
    for (int i = 0; i < spawn->count; i++) {
        if (i > 0)
            add(line, ":");
        add_program(line, spawn, i);
    }
    return line->incomplete ? fail_no_memory("a command line") : 0;
}

int spawn_start_launcher(const struct spawn_arguments *spawn, const char *port, int *started,
                         struct child_launcher **child)
{
    struct spawn_command_line line = {0};
    int error = write_command_line(&line, spawn);
    if (!error)
        error = child_launcher_start(
            &(struct child_request){line.items, port, line.adds_hosts, spawn->count, started},
            child);
    for (size_t i = 0; i < line.count; i++)
        free(line.items[i]);
    free(line.items);
    return error;
}
