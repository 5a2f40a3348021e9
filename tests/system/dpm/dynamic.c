/* One job of a test with several jobs; see test_dynamic.py.
 *
 *     dynamic spawn BEHAVIOR [HOST]   spawns two children, uses them, and prints "parent done"
 *     dynamic abandon WAY [HOST]      spawns a child, disconnects, and ends by "abort" or "kill"
 *     dynamic wrap SCRIPT             spawns a child through a shell script, which gets it as $0
 *     dynamic serve COUNT             prints a port, publishes it as "service", accepts COUNT jobs
 *     dynamic await_deaths            prints a port, accepts a job, and waits for its ranks to die
 *     dynamic die PORT                connects to the port, and dies
 *     dynamic call [PORT]             connects to the port, or to the one that is published */
#include "check.h"

#include <mpi.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static int rank;

static void check_allreduce(MPI_Comm inter)
{
    int one = 1, sum, remote_size;
    MPI_Comm_remote_size(inter, &remote_size);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, inter);
    CHECK_EQUAL(sum, remote_size);
}

static int be_child(MPI_Comm parent, const char *behavior)
{
    char host[MPI_MAX_PROCESSOR_NAME];
    int length;
    MPI_Get_processor_name(host, &length);
    printf("child %d on %s\n", getpid(), host);
    check_allreduce(parent);
    if (strncmp(behavior, "unseen", 6) == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, parent, MPI_STATUS_IGNORE);
        raise(SIGKILL);
    }
    if (strcmp(behavior, "crash") == 0 && rank == 1)
        raise(SIGKILL);
    if (strcmp(behavior, "hang") == 0)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, parent, MPI_STATUS_IGNORE);
    if (strcmp(behavior, "crash_merged") == 0)
        MPI_Intercomm_merge(parent, 1, &(MPI_Comm){0});
    MPI_Comm_disconnect(&parent);
    if (strncmp(behavior, "crash_", 6) == 0) {
        MPI_Barrier(MPI_COMM_WORLD);
        raise(SIGKILL);
    }
    while (strcmp(behavior, "orphan") == 0 && access("go", F_OK) != 0)
        usleep(10000);
    MPI_Finalize();
    if (strcmp(behavior, "linger") == 0)
        usleep(200000);
    puts("child done");
    return strcmp(behavior, "exit_3") == 0 ? 3 : 0;
}

/* Stays out of MPI while its children die, so only their launcher can tell it. */
static void stay_out_of_mpi(MPI_Comm children)
{
    for (int child = 0; rank == 0 && child < 2; child++)
        MPI_Send(NULL, 0, MPI_INT, child, 0, children);
    while (wait(NULL) > 0)
        continue;
    pause();
}

/* The caller stays on its own CPUs, whichever the children get. */
static MPI_Comm spawn_on(const char *host, char *program, char *behavior, int count)
{
    MPI_Comm children;
    MPI_Info info;
    cpu_set_t before[8] = {0}, after[8] = {0};
    MPI_Info_create(&info);
    if (host)
        MPI_Info_set(info, "host", host);
    sched_getaffinity(0, sizeof before, before);
    MPI_Comm_spawn(program, (char *[]){behavior, NULL}, count, info, 0, MPI_COMM_WORLD, &children,
                   MPI_ERRCODES_IGNORE);
    sched_getaffinity(0, sizeof after, after);
    CHECK(CPU_EQUAL_S(sizeof before, before, after));
    MPI_Info_free(&info);
    return children;
}

static void abandon(char *program, const char *way, const char *host)
{
    MPI_Comm children = spawn_on(host, program, "orphan", 1);
    check_allreduce(children);
    MPI_Comm_disconnect(&children);
    if (rank > 0)
        pause();
    printf("parent %d\n", getpid());
    if (strcmp(way, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 137);
    raise(SIGKILL);
}

static void spawn(char *program, char *behavior, const char *host)
{
    if (strcmp(behavior, "unseen_ignored") == 0)
        signal(SIGCHLD, SIG_IGN);
    MPI_Comm children = spawn_on(host, program, behavior, 2);
    check_allreduce(children);
    if (strncmp(behavior, "unseen", 6) == 0)
        stay_out_of_mpi(children);
    if (strcmp(behavior, "crash_merged") == 0)
        MPI_Intercomm_merge(children, 0, &(MPI_Comm){0});
    MPI_Comm_disconnect(&children);
    puts("parent done");
}

static void wrap(char *program, char *script)
{
    MPI_Comm child;
    MPI_Comm_spawn("sh", (char *[]){"-c", script, program, NULL}, 1, MPI_INFO_NULL, 0,
                   MPI_COMM_WORLD, &child, MPI_ERRCODES_IGNORE);
    check_allreduce(child);
    MPI_Comm_disconnect(&child);
}

static void serve(int count)
{
    char port[MPI_MAX_PORT_NAME];
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Publish_name("service", MPI_INFO_NULL, port);
        puts(port);
    }
    for (int i = 0; i < count; i++) {
        MPI_Comm client;
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &client);
        check_allreduce(client);
        MPI_Comm_disconnect(&client);
    }
}

static void call(const char *port)
{
    char published[MPI_MAX_PORT_NAME];
    MPI_Comm server;
    if (!port)
        MPI_Lookup_name("service", MPI_INFO_NULL, published);
    MPI_Comm_connect(port ? port : published, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &server);
    check_allreduce(server);
    MPI_Comm_disconnect(&server);
    puts("served");
}

/* Only the two ranks 0 ever talk, so the others wait for processes that they have never contacted.
 */
static void await_death(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm client;
    int last_message = 0, error_class;
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        puts(port);
    }
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &client);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        MPI_Send(NULL, 0, MPI_INT, 0, 0, client);
        MPI_Recv(&last_message, 1, MPI_INT, 0, 0, client, MPI_STATUS_IGNORE);
        CHECK_EQUAL(last_message, 7);
    }
    MPI_Comm_set_errhandler(client, MPI_ERRORS_RETURN);
    MPI_Error_class(MPI_Recv(NULL, 0, MPI_INT, rank, 0, client, MPI_STATUS_IGNORE), &error_class);
    CHECK_EQUAL(error_class, MPI_ERR_PROC_ABORTED);
}

static void die(const char *port)
{
    MPI_Comm server;
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &server);
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, server, MPI_STATUS_IGNORE);
        MPI_Ssend(&(int){7}, 1, MPI_INT, 0, 0, server);
        raise(SIGKILL);
    }
    pause();
}

int main(int argc, char **argv)
{
    MPI_Comm parent;
    setvbuf(stdout, NULL, _IOLBF, 0);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL)
        return be_child(parent, argv[1]);
    if (strcmp(argv[1], "spawn") == 0)
        spawn(argv[0], argv[2], argv[3]);
    else if (strcmp(argv[1], "abandon") == 0)
        abandon(argv[0], argv[2], argv[3]);
    else if (strcmp(argv[1], "wrap") == 0)
        wrap(argv[0], argv[2]);
    else if (strcmp(argv[1], "serve") == 0)
        serve(atoi(argv[2]));
    else if (strcmp(argv[1], "await_deaths") == 0)
        await_death();
    else if (strcmp(argv[1], "die") == 0)
        die(argv[2]);
    else
        call(argv[2]);
    MPI_Finalize();
}
