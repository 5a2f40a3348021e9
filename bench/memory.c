/* Starts, does a checked halo exchange with short allreduces, and ends. Rank 0 prints when the last
 * rank left MPI_Init, and a rank's mean memory then and at the end. scale.py runs it. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { ROUNDS = 40, HALO_SIZE = 1024 };

/* Pss splits a shared page among its users. The part that is not files' is what a job adds. */
enum { PSS, PSS_FILES, MEASURES };

static void require(int condition, const char *problem)
{
    if (condition)
        return;
    fprintf(stderr, "%s\n", problem);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void measure(double kibibytes[MEASURES])
{
    char line[256];
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    require(file != NULL, "cannot read /proc/self/smaps_rollup");
    while (file && fgets(line, sizeof line, file)) {
        sscanf(line, "Pss: %lf", &kibibytes[PSS]);
        sscanf(line, "Pss_File: %lf", &kibibytes[PSS_FILES]);
    }
    if (file)
        fclose(file);
}

static void exchange(int rank, int size, int round)
{
    static unsigned char out[HALO_SIZE], in[HALO_SIZE];
    int step = round % 2 ? 1 : size - 1, from = (rank + size - step) % size;
    double own = rank + round, sum;
    memset(out, rank + round, sizeof out);
    MPI_Sendrecv(out, HALO_SIZE, MPI_BYTE, (rank + step) % size, 0, in, HALO_SIZE, MPI_BYTE, from,
                 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    require(!memcmp(in, memset(out, from + round, sizeof out), sizeof in), "a halo is wrong");
    MPI_Allreduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    require(sum == size * ((size - 1) / 2.0 + round), "a sum is wrong");
}

int main(int argc, char **argv)
{
    int rank, size;
    double own[2][MEASURES] = {0}, sums[2][MEASURES], last_start;
    struct timespec now;
    MPI_Init(&argc, &argv);
    clock_gettime(CLOCK_MONOTONIC, &now);
    double started = (double)now.tv_sec + (double)now.tv_nsec / 1e9;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    /* Reading memory and first contacts must not slow the ranks that are still starting. */
    nanosleep(&(struct timespec){.tv_nsec = 500000000}, NULL);
    measure(own[0]);
    for (int round = 0; round < ROUNDS; round++)
        exchange(rank, size, round);
    measure(own[1]);
    MPI_Reduce(own, sums, 2 * MEASURES, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    MPI_Reduce(&started, &last_start, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d ranks: started at %f; %.0f KiB after MPI_Init, %.0f KiB in use, %.0f without "
               "files\n",
               size, last_start, sums[0][PSS] / size, sums[1][PSS] / size,
               (sums[1][PSS] - sums[1][PSS_FILES]) / size);
    MPI_Finalize();
    return 0;
}
