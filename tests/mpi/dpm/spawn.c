/* Spawning, and communicators over several jobs that know each other only through their parents.
 * ranks: 1 3 */
#include "check.h"

#include <libgen.h>
#include <limits.h>
#include <mpi.h>
#include <unistd.h>

enum { CHILDREN = 2, LONG_COUNT = 50000 };

/* None of these may mean anything to the launcher. */
static char *awkward[] = {"awkward", ":", "-n", "", "$HOME; `x` \"'", "--", ":", NULL};
static int rank, size;

/* Every process sends a long message to every other. */
static void exchange(MPI_Comm comm)
{
    int own, count;
    MPI_Comm_rank(comm, &own);
    MPI_Comm_size(comm, &count);
    int *sent = check_allocate(LONG_COUNT * sizeof(int));
    int *received = check_allocate(LONG_COUNT * sizeof(int));
    sent[LONG_COUNT - 1] = own;
    for (int step = 1; step < count; step++) {
        int from = (own + count - step) % count;
        MPI_Sendrecv(sent, LONG_COUNT, MPI_INT, (own + step) % count, 0, received, LONG_COUNT,
                     MPI_INT, from, 0, comm, MPI_STATUS_IGNORE);
        CHECK_EQUAL(received[LONG_COUNT - 1], from);
    }
    free(sent);
    free(received);
}

static MPI_Comm merge_and_check(MPI_Comm inter, bool high)
{
    MPI_Comm merged;
    int own, local, remote;
    MPI_Comm_rank(inter, &local);
    MPI_Comm_remote_size(inter, &remote);
    MPI_Intercomm_merge(inter, high, &merged);
    MPI_Comm_rank(merged, &own);
    CHECK_EQUAL(own, high ? remote + local : local);
    exchange(merged);
    return merged;
}

/* The first children and their parents join the second children, whom only the parents know. */
static void connect_children(MPI_Comm local, MPI_Comm peer, bool high)
{
    MPI_Comm inter;
    MPI_Intercomm_create(local, 0, peer, 0, 5, &inter);
    MPI_Comm all = merge_and_check(inter, high);
    MPI_Comm_disconnect(&all);
    MPI_Comm_disconnect(&inter);
}

static void be_first_child(MPI_Comm parent, int argc, char **argv)
{
    char port[MPI_MAX_PORT_NAME], name[MPI_MAX_OBJECT_NAME];
    int length;
    CHECK_EQUAL(argc, sizeof awkward / sizeof *awkward);
    for (int i = 1; i < argc; i++)
        CHECK_TEXT(argv[i], awkward[i - 1]);
    CHECK_EQUAL(size, CHILDREN);
    MPI_Comm_get_name(parent, name, &length);
    CHECK_TEXT(name, "MPI_COMM_PARENT");
    MPI_Lookup_name("family", MPI_INFO_NULL, port);
    CHECK_TEXT(port, "heirloom");
    MPI_Comm family = merge_and_check(parent, true);
    connect_children(family, MPI_COMM_NULL, false);
    MPI_Comm_free(&family);
}

static void be_second_child(MPI_Comm parent, int argc)
{
    char directory[PATH_MAX];
    int *application, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &application, &found);
    CHECK_EQUAL(*application, rank > 0);
    CHECK_EQUAL(argc, rank > 0 ? 1 : 2);
    CHECK(getcwd(directory, sizeof directory));
    CHECK_EQUAL(strcmp(directory, "/") == 0, rank > 0);
    connect_children(MPI_COMM_WORLD, parent, true);
}

static MPI_Comm spawn_two_programs(char *program)
{
    char *folder = realpath(program, NULL), *commands[] = {program, strrchr(program, '/') + 1};
    MPI_Info infos[] = {MPI_INFO_NULL, MPI_INFO_NULL};
    MPI_Info_create(&infos[1]);
    MPI_Info_set(infos[1], "path", dirname(folder));
    MPI_Info_set(infos[1], "wdir", "/");
    MPI_Comm children;
    MPI_Comm_spawn_multiple(2, commands, (char **[]){(char *[]){"plain", NULL}, (char *[]){NULL}},
                            (int[]){1, 2}, infos, 0, MPI_COMM_WORLD, &children,
                            MPI_ERRCODES_IGNORE);
    MPI_Info_free(&infos[1]);
    free(folder);
    return children;
}

static void be_parent(char *program)
{
    MPI_Comm first;
    int codes[CHILDREN] = {-1, -1};
    bool is_root = rank == size - 1;
    if (is_root)
        MPI_Publish_name("family", MPI_INFO_NULL, "heirloom");
    MPI_Comm_spawn(is_root ? program : NULL, is_root ? awkward : NULL, is_root ? CHILDREN : -1,
                   MPI_INFO_NULL, size - 1, MPI_COMM_WORLD, &first, codes);
    CHECK(codes[0] == MPI_SUCCESS && codes[1] == MPI_SUCCESS);
    MPI_Comm family = merge_and_check(first, false), second = spawn_two_programs(program);
    connect_children(family, second, false);
    MPI_Comm_free(&family);
    MPI_Comm_disconnect(&first);
    MPI_Comm_disconnect(&second);

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    const char *useless[] = {"./absent", "true"};
    for (int i = 0; i < 2; i++) {
        codes[1] = MPI_SUCCESS;
        CHECK_EQUAL(MPI_Comm_spawn(useless[i], MPI_ARGV_NULL, CHILDREN, MPI_INFO_NULL, 0,
                                   MPI_COMM_WORLD, &first, codes),
                    MPI_ERR_SPAWN);
        CHECK(first == MPI_COMM_NULL && codes[1] == MPI_ERR_SPAWN);
    }
    CHECK_EQUAL(
        MPI_Comm_spawn(program, MPI_ARGV_NULL, -1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &first, codes),
        MPI_ERR_ARG);
}

int main(int argc, char **argv)
{
    MPI_Comm parent;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_get_parent(&parent);
    if (parent == MPI_COMM_NULL)
        be_parent(argv[0]);
    else if (argc > 2)
        be_first_child(parent, argc, argv);
    else
        be_second_child(parent, argc);
    if (parent != MPI_COMM_NULL)
        MPI_Comm_disconnect(&parent);
    MPI_Comm_get_parent(&parent);
    CHECK(parent == MPI_COMM_NULL);
    MPI_Finalize();
}
