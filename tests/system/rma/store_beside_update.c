/* A store to a location that another rank only reads stays in memory (MPI-5.0, 12.7). Rank 0 reads
 * a pair with MPI_NO_OP and then adds to its second half, while rank 1 counts in the first. */
#include "../../mpi/rma/rma_windows.h"

enum { ROUNDS = 300 };

static void read_and_add(MPI_Win win)
{
    double pair[2], one = 1;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Get_accumulate(NULL, 0, MPI_DOUBLE, pair, 2, MPI_DOUBLE, 1, 0, 2, MPI_DOUBLE, MPI_NO_OP,
                           win);
        for (int i = 0; i < 2; i++)
            MPI_Accumulate(&one, 1, MPI_DOUBLE, 1, sizeof one, 1, MPI_DOUBLE, MPI_SUM, win);
        MPI_Win_flush(1, win);
        CHECK(pair[1] == 2 * round);
    }
}

static void count(MPI_Win win, volatile double *pair)
{
    for (int64_t stored = 0; pair[1] != 2 * ROUNDS; pair[0] = (double)++stored) {
        MPI_Win_sync(win);
        CHECK(pair[0] == (double)stored);
    }
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    struct test_window window = open_window(CREATED, 2 * sizeof(double));
    MPI_Win_lock_all(0, window.win);
    if (rank == 0)
        read_and_add(window.win);
    else
        count(window.win, (double *)window.memory);
    MPI_Win_unlock_all(window.win);
    close_window(&window);
    return MPI_Finalize();
}
