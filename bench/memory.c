/* Prints a rank's mean memory (Pss, in which a shared page is split among its users) after
 * MPI_Init, and after a halo exchange with short allreduces. Run it with several numbers of ranks.
 */
#include <mpi.h>
#include <stdio.h>

enum { ROUNDS = 40, HALO_SIZE = 1024 };

static double kibibytes(void)
{
    char line[256];
    double size = 0;
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    if (!file) {
        perror("/proc/self/smaps_rollup");
        MPI_Abort(MPI_COMM_WORLD, 1);
        return 0;
    }
    while (fgets(line, sizeof line, file) && sscanf(line, "Pss: %lf", &size) != 1)
        continue;
    fclose(file);
    return size;
}

int main(int argc, char **argv)
{
    static char out[HALO_SIZE], in[HALO_SIZE];
    int rank, size;
    double own[2], sums[2];
    MPI_Init(&argc, &argv);
    own[0] = kibibytes();
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int round = 0; round < ROUNDS; round++) {
        int step = round % 2 ? 1 : size - 1;
        MPI_Sendrecv(out, HALO_SIZE, MPI_BYTE, (rank + step) % size, 0, in, HALO_SIZE, MPI_BYTE,
                     (rank + size - step) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Allreduce(own, sums, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    own[1] = kibibytes();
    MPI_Allreduce(own, sums, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d ranks: %.0f KiB after MPI_Init, %.0f KiB in use\n", size, sums[0] / size,
               sums[1] / size);
    MPI_Finalize();
    return 0;
}
