/* Rank 0 sends an empty message, and calls no MPI function until rank 1 has received it and made
 * the file that the argument names. */
#include "check.h"

#include <mpi.h>
#include <unistd.h>

int main(int count, char **arguments)
{
    CHECK_EQUAL(count, 2);
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        usleep(300000); /* until the progress thread has nothing else to do */
        MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
        while (access(arguments[1], F_OK) != 0)
            usleep(1000);
    } else {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        FILE *file = fopen(arguments[1], "w");
        CHECK(file && fclose(file) == 0);
    }
    MPI_Finalize();
    return 0;
}
