/* Usage: registration reused|fresh   Prints the case and the microseconds per 4 MiB message.
 *
 * A reused buffer stays mapped. A fresh one is mapped for each message: the sender has filled it,
 * and the receiver has not touched it. Only the transfer is timed, and the median is given. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SIZE = 4 * 1024 * 1024, ROUNDS = 101 };

static int compare(const void *a, const void *b)
{
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static double time_message(int rank, char *buffer, char value)
{
    if (rank == 0)
        memset(buffer, value, SIZE);
    MPI_Barrier(MPI_COMM_WORLD);
    double began = MPI_Wtime();
    if (rank == 0)
        MPI_Ssend(buffer, SIZE, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(buffer, SIZE, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    double seconds = MPI_Wtime() - began;
    if (buffer[0] != value || memcmp(buffer, buffer + 1, SIZE - 1) != 0)
        MPI_Abort(MPI_COMM_WORLD, 3);
    return seconds;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int fresh = argc > 1 && strcmp(argv[1], "fresh") == 0;
    double seconds[ROUNDS];
    char *buffer = NULL;
    for (int round = 0; round < ROUNDS; round++) {
        if (fresh && buffer)
            munmap(buffer, SIZE);
        if (fresh || !buffer)
            buffer = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (buffer == MAP_FAILED)
            return MPI_Abort(MPI_COMM_WORLD, 2);
        seconds[round] = time_message(rank, buffer, (char)(round + 1));
    }
    qsort(seconds, ROUNDS, sizeof *seconds, compare);
    if (rank == 1)
        printf("%s %.1f\n", fresh ? "fresh" : "reused", seconds[ROUNDS / 2] * 1e6);
    MPI_Finalize();
    return 0;
}
