/* Only rank 1 calls a broadcast, as its root. The first argument is how many collectives go before
 * it, and the second says on which communicator, and whether rank 0 lets the message arrive. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    int rank, value = 0;
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(comm, &rank);
    if (strcmp(argv[2], "world") != 0) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        MPI_Comm_set_name(comm, "rows");
    }
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--)
        MPI_Barrier(comm);
    if (rank == 0 && strcmp(argv[2], "freed_before") == 0)
        MPI_Comm_free(&comm);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, !rank, 0, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Bcast(&value, 1, MPI_INT, 1, comm);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, !rank, 0, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (comm != MPI_COMM_WORLD && comm != MPI_COMM_NULL)
        MPI_Comm_free(&comm);
    return MPI_Finalize();
}
