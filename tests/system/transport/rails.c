/* Usage: rails MIB. All ranks connect to each other at once, then each sends the next a checked
 * message of that size. */
#include "check.h"

#include <mpi.h>

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int step = 1; step < size; step++) {
        int left = (rank + size - step) % size, greeting;
        MPI_Sendrecv(&rank, 1, MPI_INT, (rank + step) % size, 0, &greeting, 1, MPI_INT, left, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(greeting, left);
    }
    int count = (int)strtol(argv[1], NULL, 10) << 18, left = (rank + size - 1) % size;
    int *out = check_allocate(count * sizeof *out), *in = check_allocate(count * sizeof *in);
    for (int i = 0; i < count; i++)
        out[i] = i * size + rank;
    MPI_Sendrecv(out, count, MPI_INT, (rank + 1) % size, 1, in, count, MPI_INT, left, 1,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(in[i], i * size + left);
    free(out);
    free(in);
    return MPI_Finalize();
}
