/* The last rank dies while all have operations on each other's devices under way. The others get an
 * error, and once they have freed the window no work is left on its memory. */

#include "gpu.h"

#include <mpi.h>
#include <signal.h>

enum { LONG = 32 * 1024 };

static int operate(MPI_Win win, char *own, int target)
{
    int count = random_below(2) ? LONG : 1;
    MPI_Aint place = random_below(2) * LONG;
    if (place == 0)
        return MPI_Accumulate(own, count, MPI_INT, target, 0, count, MPI_INT, MPI_SUM, win);
    return MPI_Get(own + LONG * sizeof(int), count, MPI_INT, target, place, count, MPI_INT, win);
}

int main(int argc, char **argv)
{
    int rank, size, error = MPI_SUCCESS;
    MPI_Win win;
    gpu_start();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    random_seed((uint64_t)rank + 1);
    struct gpu_buffer memory = gpu_allocate(DEVICE_MEMORY, 2 * LONG * sizeof(int));
    struct gpu_buffer own = gpu_allocate(DEVICE_MEMORY, memory.size);
    MPI_Win_create(memory.start, (MPI_Aint)memory.size, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD,
                   &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock_all(0, win);
    for (int64_t left = random_between(20, 60); !error; left--) {
        if (left == 0 && rank == size - 1)
            raise(SIGKILL);
        error =
            left % 8 ? operate(win, own.start, (int)random_below(size)) : MPI_Win_flush_all(win);
    }
    CHECK(MPI_Win_free(&win) != MPI_SUCCESS && win == MPI_WIN_NULL);
    CHECK_EQUAL(standin->count("pending"), 0);
    gpu_free(memory);
    gpu_free(own);
    puts("survived");
    return MPI_Finalize();
}
