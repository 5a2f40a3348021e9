#include "dpm/spawn.h"

#include "base/object_name.h"
#include "base/parameter.h"
#include "bootstrap/agent_contact.h"
#include "bootstrap/bootstrap.h"
#include "bootstrap/spawn_protocol.h"
#include "coll/coll.h"
#include "comm/calls.h"
#include "comm/record.h"
#include "datatype/datatype.h"
#include "dpm/calls.h"
#include "dpm/connect.h"
#include "dpm/launch.h"
#include "dpm/port.h"
#include "dpm/tie.h"
#include "objects/info.h"
#include "p2p/peer.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The arguments of MPI_Comm_spawn_multiple. */
struct order {
    int count;
    const char *const *commands;
    char **const *arguments; /* may be NULL, and so may each */
    const int *sizes;
    struct info *const *infos;
};

/* A command line. Once memory has run out, adding to it does nothing. */
struct words {
    char **items;
    size_t count;
    bool incomplete;
};

static struct comm *parents;

static PRINTF_LIKE(2, 3) void add(struct words *words, const char *format, ...)
{
    char **items =
        words->incomplete ? NULL : reallocarray(words->items, words->count + 2, sizeof(char *));
    if (items)
        words->items = items;
    va_list values;
    va_start(values, format);
    words->incomplete = !items || vasprintf(&items[words->count], format, values) < 0;
    va_end(values);
    if (!words->incomplete)
        items[++words->count] = NULL;
}

/* This library is in lib/ or in lib/weft/ABI/, and the tree may have moved. */
static int add_launcher(struct words *words)
{
    static const char *const ways[] = {"../bin/mpiexec", "../../../bin/mpiexec"};
    Dl_info self;
    char home[PATH_MAX], path[PATH_MAX + 32];
    bool found = dladdr(ways, &self) && realpath(self.dli_fname, home);
    for (size_t way = 0; found && way < COUNT_OF(ways); way++) {
        snprintf(path, sizeof path, "%.*s/%s", (int)(strrchr(home, '/') - home), home, ways[way]);
        if (access(path, X_OK) == 0) {
            add(words, "%s", path);
            return 0;
        }
    }
    return fail(WEFT_ERR_SPAWN, "there is no bin/mpiexec beside this library; install all of Weft");
}

/* A command that is in none of the folders of `path` is left for mpiexec to find. */
static void add_command(struct words *words, const char *command, const char *folders)
{
    while (folders && *folders && *command != '/') {
        char path[PATH_MAX], folder[PATH_MAX];
        int length = (int)strcspn(folders, ":");
        snprintf(path, sizeof path, "%.*s", length, folders);
        if (realpath(path, folder) &&
            snprintf(path, sizeof path, "%s/%s", folder, command) < (int)sizeof path &&
            access(path, X_OK) == 0) {
            add(words, "%s", path);
            return;
        }
        folders += length + (folders[length] == ':');
    }
    add(words, "%s", command);
}

static bool names_hosts(const struct order *order)
{
    for (int i = 0; i < order->count; i++)
        if (info_get(order->infos[i], "host"))
            return true;
    return false;
}

static void add_program(struct words *words, const struct order *order, int number)
{
    static const char *const options[][2] = {
        {"wdir", "--wdir="},
        {"host", "--host="},
        {"hostfile", "--hostfile="},
        {"mpi_initial_errhandler", "--env=WEFT_INITIAL_ERRHANDLER="}};
    const struct info *info = order->infos[number];
    add(words, "-n=%d", order->sizes[number]);
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (info_get(info, options[i][0]))
            add(words, "%s%s", options[i][1], info_get(info, options[i][0]));
    if (!info_get(info, "host") && names_hosts(order))
        add(words, "--host=localhost"); /* or it would take the first program's */

    char *const *arguments = order->arguments ? order->arguments[number] : NULL;
    int count = 0;
    while (arguments && arguments[count])
        count++;
    add(words, "--argc=%d", 1 + count);
    add(words, "--");
    add_command(words, order->commands[number], info_get(info, "path"));
    for (int i = 0; i < count; i++)
        add(words, "%s", arguments[i]);
}

static int write_command_line(struct words *words, const struct order *order)
{
    TRY(add_launcher(words));
    add(words, "--usize=%d", this_job.universe_size);
    for (int i = 0; i < order->count; i++) {
        if (i > 0)
            add(words, ":");
        add_program(words, order, i);
    }
    return words->incomplete ? fail_no_memory("a command line") : 0;
}

static int start_job(const struct order *order, const char *port, struct launch **launch)
{
    struct words words = {0};
    int error = write_command_line(&words, order);
    if (!error)
        error = launch_start(words.items, port, launch);
    for (size_t i = 0; i < words.count; i++)
        free(words.items[i]);
    free(words.items);
    return error;
}

/* Gives a line to the new job's first rank, and a launch that is to be settled. */
static int start_and_accept(const struct order *order, struct socket_line *line,
                            struct launch **launch)
{
    char port[PORT_NAME_SIZE];
    TRY(port_open(port));
    int error = start_job(order, port, launch);
    if (!error) {
        error = port_set_key(port, launch_port_key(*launch));
        if (!error)
            error = port_accept(port, NO_DEADLINE, launch_has_ended(*launch), line);
        if (error)
            error = launch_abandon(*launch, error);
    }
    port_close(port);
    return error;
}

static int check_order(const struct order *order, int *total)
{
    if (order->count < 1 || !order->commands)
        return fail(WEFT_ERR_ARG, "there is no command; give at least one");
    int sum = 0;
    for (int i = 0; i < order->count; i++) {
        if (!order->commands[i] || !*order->commands[i])
            return fail(WEFT_ERR_ARG, "command %d is empty; name a program", i);
        if (order->sizes[i] < 1 || order->sizes[i] > INT_MAX - sum)
            return fail(WEFT_ERR_ARG, "maxprocs is %d, but must be from 1 to %d", order->sizes[i],
                        INT_MAX - sum);
        sum += order->sizes[i];
    }
    *total = sum;
    return 0;
}

static int spawn(const struct order *order, int root, struct comm *comm, struct comm **inter,
                 int *codes, int *total)
{
    *total = 0;
    TRY(comm_require_intra(comm));
    int error = comm->rank == root ? check_order(order, total) : 0;
    TRY(weft_bcast(total, 1, datatype_predefined(WEFT_INT), root, comm));
    struct socket_line line = {0};
    struct launch *launch = NULL;
    if (comm->rank == root && !error)
        error = start_and_accept(order, &line, &launch);
    bool has_launch = launch && !error;
    error = comm_bridge_over_socket(comm, root, &line, error, inter);
    if (has_launch && error)
        error = launch_abandon(launch, error);
    else if (has_launch)
        launch_connect(launch, process_name(group_process((*inter)->remote_group, 0)).job);
    for (int i = 0; codes && i < *total; i++)
        codes[i] = error ? WEFT_ERR_SPAWN : WEFT_SUCCESS;
    return error;
}

int weft_comm_spawn(const char *command, char **argv, int maxprocs, struct info *info, int root,
                    struct comm *comm, struct comm **intercomm, int *array_of_errcodes,
                    int *spawned)
{
    struct order order = {1, &command, &argv, &maxprocs, &info};
    return spawn(&order, root, comm, intercomm, array_of_errcodes, spawned);
}

int weft_comm_spawn_multiple(int count, char **array_of_commands, char ***array_of_argv,
                             const int *array_of_maxprocs, struct info *const *array_of_info,
                             int root, struct comm *comm, struct comm **intercomm,
                             int *array_of_errcodes, int *spawned)
{
    struct order order = {count, (const char *const *)array_of_commands, array_of_argv,
                          array_of_maxprocs, array_of_info};
    return spawn(&order, root, comm, intercomm, array_of_errcodes, spawned);
}

int parent_connect(struct comm *world)
{
    const char *port = getenv(PARENT_VARIABLE);
    if (!port)
        return 0;
    struct socket_line line = {0};
    int error = 0;
    struct secret key = lifeline_port_key(&this_job.secret);
    if (world->rank == 0)
        error = port_connect(port, &key, port_deadline(parameters.connect_timeout), &line);
    unsetenv(PARENT_VARIABLE); /* programs that this one starts have no parent */
    TRY(comm_bridge_over_socket(world, 0, &line, error, &parents));
    return name_set(&parents->name, "MPI_COMM_PARENT");
}

int weft_comm_get_parent(struct comm **parent)
{
    *parent = parents && !parents->freed ? parents : NULL;
    return 0;
}

void parent_note_end(const struct comm *comm)
{
    if (comm == parents)
        parents = NULL;
}

int parent_forget(void)
{
    ties_finalize();
    return parents && !parents->freed ? weft_comm_free(&(struct comm *){parents}) : 0;
}
