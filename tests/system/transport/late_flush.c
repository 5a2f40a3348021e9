/* A parent finalizes as soon as it has its child's last message, and lives on until the child,
 * which takes its time, has finalized too. The child must not need the parent to be inside MPI. */
#include "check.h"

#include <mpi.h>
#include <unistd.h>

static void be_parent(char *program)
{
    MPI_Comm child;
    int word;
    MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &child,
                   MPI_ERRCODES_IGNORE);
    MPI_Recv(&word, 1, MPI_INT, 0, 0, child, MPI_STATUS_IGNORE);
    CHECK_EQUAL(word, 7);
    MPI_Comm_disconnect(&child);
    MPI_Finalize(); /* exit waits for the child */
}

static void be_child(MPI_Comm parent)
{
    MPI_Send(&(int){7}, 1, MPI_INT, 0, 0, parent);
    MPI_Comm_disconnect(&parent);
    int found;
    for (double end = MPI_Wtime() + 0.3; MPI_Wtime() < end; usleep(1000))
        MPI_Iprobe(0, 0, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE); /* lets the parent finish */
    MPI_Finalize();
    puts("child done");
}

int main(int argc, char **argv)
{
    MPI_Comm parent;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parent);
    if (parent == MPI_COMM_NULL)
        be_parent(argv[0]);
    else
        be_child(parent);
    return 0;
}
