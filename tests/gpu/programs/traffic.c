/* A little of each kind of traffic, for tests/gpu/test_trouble.py. With a number as its argument,
 * the last rank's device holds back its work for that many seconds, once in a message and once in a
 * collective. With "hang", all ranks send and none receives.
 * ranks: 2
 * with: WEFT_GPU_IPC=off
 * with: WEFT_GPU_KERNELS=off */
#include "gpu_ring.h"

enum { LONG = 4 << 20 };

static void held_back(double seconds)
{
    enum { COUNT = 100000 };
    struct typed_buffer data = typed_create_strided(DEVICE_MEMORY, COUNT, 8);
    struct gpu_buffer numbers = gpu_allocate(DEVICE_MEMORY, COUNT);
    typed_fill(&data, rank);
    MPI_Bcast(numbers.start, COUNT, MPI_BYTE, 0, WORLD);
    standin->hold(rank == size - 1 ? seconds : 0);
    MPI_Sendrecv_replace(TYPED(data), right, 0, left, 0, WORLD, MPI_STATUS_IGNORE);
    standin->hold(rank == size - 1 ? seconds : 0);
    MPI_Allreduce(MPI_IN_PLACE, numbers.start, COUNT, MPI_BYTE, MPI_BOR, WORLD);
    typed_expect(&data, left, COUNT);
    CHECK_TYPED(data);
    typed_free(&data);
    gpu_free(numbers);
}

int main(int argc, char **argv)
{
    gpu_start();
    join_ring(MPI_THREAD_SINGLE);
    ring_of_everything(WORLD, DEVICE_MEMORY);
    ring_of_everything(WORLD, POOL_MEMORY);
    if (argc > 1 && strcmp(argv[1], "hang") == 0)
        MPI_Send(gpu_allocate(DEVICE_MEMORY, LONG).start, LONG, MPI_BYTE, right, 0, WORLD);
    else if (argc > 1)
        held_back(atof(argv[1]));
    return MPI_Finalize();
}
