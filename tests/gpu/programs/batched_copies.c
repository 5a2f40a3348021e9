/* Windows of short messages, whose copies share launches if the two ranks share a GPU.
 * ranks: 2
 * with: STANDIN_DEVICES=1 */
#include "gpu_ring.h"

#include <unistd.h>

enum { WINDOW = 40, ROUNDS = 12, LONGEST = 3000 };

static struct typed_buffer buffers[WINDOW];

static void pass_window(int round)
{
    MPI_Request requests[WINDOW];
    bool sends = rank == round % 2;
    for (int at = 0; sends && at < WINDOW; at++)
        typed_fill(&buffers[at], round + at);
    MPI_Barrier(WORLD);
    for (int at = 0; at < WINDOW; at++)
        if (sends)
            MPI_Isend(TYPED(buffers[at]), right, at, WORLD, &requests[at]);
        else
            MPI_Irecv(TYPED(buffers[at]), left, at, WORLD, &requests[at]);
    if (rank == 0) /* which does the copies, and so finds several at once */
        usleep(3000);
    MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
    for (int at = 0; at < WINDOW; at++) {
        if (!sends)
            typed_expect(&buffers[at], round + at, buffers[at].bytes);
        CHECK_TYPED(buffers[at]);
    }
}

int main(void)
{
    gpu_start();
    join_ring(MPI_THREAD_SINGLE);
    for (int at = 0; at < WINDOW; at++)
        buffers[at] = typed_create_plain(DEVICE_MEMORY, 1 + at * 977 % LONGEST);
    for (int round = 0; round < ROUNDS; round++)
        pass_window(round);
    if (standin && ranks_share_memory()) {
        int devices = 0;
        uint64_t launches = standin->count("cuLaunchKernel");
        CU(DeviceGetCount, &devices);
        MPI_Allreduce(MPI_IN_PLACE, &launches, 1, MPI_UINT64_T, MPI_SUM, WORLD);
        CHECK_EQUAL(launches > 0, devices == 1);
    }
    for (int at = 0; at < WINDOW; at++)
        typed_free(&buffers[at]);
    return MPI_Finalize();
}
