/* For test_profile.py: does what its argument names, with amounts that the test knows. */
#include "check.h"

#include <errno.h>
#include <locale.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RANKS = 3, ROOM = 4000, ROUNDS = 2000 };

static char out[ROOM], in[ROOM];
static int rank, next, previous;

static void messages(void)
{
    MPI_Request requests[2];
    MPI_Irecv(in, ROOM, MPI_BYTE, previous, 0, MPI_COMM_WORLD, requests);
    MPI_Send(out, 10 + rank, MPI_INT, next, 0, MPI_COMM_WORLD);
    MPI_Send(out, 99, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
}

/* Ranks count in the job's order, whatever a communicator calls them. */
static void reversed(void)
{
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &comm);
    MPI_Bcast(out, 7, MPI_BYTE, 0, comm);
    MPI_Reduce(out, in, 5, MPI_BYTE, MPI_BOR, 2, comm);
    MPI_Comm_free(&comm);
}

/* The receive gets the index that a send had before. */
static void persistent(void)
{
    MPI_Request requests[2];
    MPI_Send_init(out, 99, MPI_BYTE, next, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Request_free(&requests[0]);
    MPI_Recv_init(in, ROOM, MPI_BYTE, previous, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Send_init(out, 10, MPI_BYTE, next, 0, MPI_COMM_WORLD, &requests[1]);
    for (int round = 0; round < 3; round++) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void in_place(void)
{
    const int counts[RANKS] = {1, 2, 3}, starts[RANKS] = {0, 1, 3};
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, counts, starts, MPI_BYTE,
                   MPI_COMM_WORLD);
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 10, MPI_BYTE, MPI_COMM_WORLD);
}

static void neighbours(void)
{
    MPI_Comm line;
    MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){RANKS}, (int[]){0}, 0, &line);
    MPI_Neighbor_alltoallv(out, (int[]){4, 6}, (int[]){0, 4}, MPI_BYTE, in, (int[]){6, 4},
                           (int[]){0, 6}, MPI_BYTE, line);
    MPI_Comm_free(&line);
}

static void one_sided(void)
{
    MPI_Win window;
    MPI_Win_create(in, ROOM, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    if (rank == 0) {
        MPI_Put(out, 20, MPI_BYTE, 1, 0, 20, MPI_BYTE, window);
        MPI_Get(out + 100, 30, MPI_BYTE, 2, 0, 30, MPI_BYTE, window);
    }
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static void polling(void)
{
    MPI_Request request;
    if (rank == 1)
        usleep(400000);
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int done = 0; !done;)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

static void late(void)
{
    if (rank == 1)
        usleep(400000);
}

static void *exchange_often(void *tag)
{
    for (int round = 0; round < ROUNDS; round++)
        MPI_Sendrecv_replace(&(char){0}, 1, MPI_BYTE, next, *(int *)tag, previous, *(int *)tag,
                             MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

static void threads(void)
{
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, NULL, exchange_often, &(int){1}), 0);
    exchange_often(&(int){2});
    pthread_join(thread, NULL);
}

/* Each rank writes 128 KiB and three small pieces, and reads 10 bytes up to the end of the file. */
static void files(void)
{
    static char block[128 << 10];
    MPI_File file;
    MPI_Request request;
    MPI_File_open(MPI_COMM_WORLD, "<data>", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_Offset start = rank * (MPI_Offset)sizeof block, end = RANKS * sizeof block;
    MPI_File_iwrite_at_all(file, start, block, sizeof block, MPI_BYTE, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_write_at(file, start, block, 25, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_write_at_all_begin(file, start, block, 100, MPI_BYTE);
    MPI_File_write_at_all_end(file, block, MPI_STATUS_IGNORE);
    MPI_File_iwrite_at(file, start, block, 100, MPI_BYTE, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_sync(file);
    MPI_File_read_at(file, end - 10, block, 100, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    if (rank == 1 && MPI_File_open(MPI_COMM_SELF, "own", MPI_MODE_CREATE | MPI_MODE_WRONLY,
                                   MPI_INFO_NULL, &file) == MPI_SUCCESS) {
        MPI_File_write(file, block, 7, MPI_BYTE, MPI_STATUS_IGNORE);
        MPI_File_close(&file);
    }
}

/* Rank 1 ends the job in the way that END names, when all have done their work. */
static void early_end(void)
{
    const char *how = getenv("END");
    files();
    messages();
    if (rank != 1) { /* they wait for themselves, which no peer's end cuts short */
        MPI_Sendrecv(out, 0, MPI_BYTE, 1, 1, in, 1, MPI_BYTE, rank, 1, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        return;
    }
    for (int i = 1; i < RANKS; i++)
        MPI_Recv(in, 0, MPI_BYTE, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(how);
    if (strcmp(how, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 5);
    else if (strcmp(how, "exit") == 0)
        _exit(0);
    else if (strcmp(how, "kill") == 0)
        raise(SIGKILL);
    else if (strcmp(how, "deadlock") == 0)
        MPI_Probe(rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    puts("ready");
    fflush(stdout);
    pause();
}

static void survived_death(void)
{
    messages();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1)
        raise(SIGKILL);
}

static void own_sizes(void)
{
    MPI_Sendrecv(out, rank + 1, MPI_BYTE, 0, 0, in, ROOM, MPI_BYTE, 0, 0, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
}

static void die(void)
{
    raise(SIGKILL);
}

static void death_at_exit(void)
{
    messages();
    CHECK(rank == 0 || atexit(die) == 0);
}

static void forked(void)
{
    if (fork() == 0) {
        MPI_Comm_get_name(MPI_COMM_WORLD, out, &rank);
        _exit(0);
    }
    wait(NULL);
}

static void remove_folder(void)
{
    CHECK(rank != 0 || rmdir("folder") == 0);
}

static void change_surroundings(void)
{
    setlocale(LC_ALL, "");
    CHECK_EQUAL(chdir("/"), 0);
}

static void spawn(void)
{
    MPI_Comm children;
    MPI_Comm_spawn(program_invocation_name, (char *[]){"child", NULL}, 1, MPI_INFO_NULL, 0,
                   MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
    MPI_Bcast(out, 5, MPI_BYTE, rank == 0 ? MPI_ROOT : MPI_PROC_NULL, children);
    MPI_Comm_disconnect(&children);
}

static void child(void)
{
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    MPI_Bcast(in, 5, MPI_BYTE, 0, parent);
    MPI_Comm_disconnect(&parent);
}

static void use_session(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Bcast(out, 8, MPI_BYTE, 1, comm);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

#define CASE(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }

static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {CASE(messages),   CASE(reversed),      CASE(persistent),    CASE(in_place),
             CASE(neighbours), CASE(one_sided),     CASE(polling),       CASE(late),
             CASE(threads),    CASE(spawn),         CASE(remove_folder), CASE(change_surroundings),
             CASE(child),      CASE(files),         CASE(early_end),     CASE(survived_death),
             CASE(forked),     CASE(death_at_exit), CASE(own_sizes),     CASE(die)};

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 2);
    if (strcmp(argv[1], "sessions") == 0) {
        use_session();
        use_session();
        return 0;
    }
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    next = (rank + 1) % RANKS;
    previous = (rank + RANKS - 1) % RANKS;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (strcmp(argv[1], cases[i].name) == 0)
            cases[i].run();
    return MPI_Finalize();
}
