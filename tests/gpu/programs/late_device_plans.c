/* A communicator that has long had only host buffers comes to use device plans, with collectives of
 * all forms under way as it switches.
 * ranks: 2 3
 * with: WEFT_COLL_SHARED_AFTER=0 4 */
#include "gpu_ring.h"
#include "pvar.h"

enum { COUNT = 140000, BYTES = COUNT * sizeof(int), AT_ONCE = 3, SHORT_CALLS = 20 };
enum { MOST_ROUNDS = 2000 }; /* votes are at most 16,384 calls apart */

struct sum {
    struct gpu_buffer data;
    MPI_Request request;
};

static int numbers[COUNT];

static void sum_fill(struct sum *sum, int salt)
{
    for (int at = 0; at < COUNT; at++)
        numbers[at] = at + salt + rank;
    gpu_copy(sum->data.start, numbers, BYTES);
}

static void sum_finish(struct sum *sum, int salt)
{
    MPI_Wait(&sum->request, MPI_STATUS_IGNORE);
    for (int at = 0; at < COUNT; at++)
        numbers[at] = size * (at + salt) + size * (size - 1) / 2;
    CHECK_BUFFER(sum->data, numbers);
}

static void run_round(struct sum *persistent, enum memory_kind kind, int round)
{
    struct sum sums[AT_ONCE];
    sum_fill(persistent, round);
    MPI_Start(&persistent->request);
    for (int at = 0; at < AT_ONCE; at++) {
        sums[at].data = gpu_allocate(kind, BYTES);
        sum_fill(&sums[at], at);
        MPI_Iallreduce(MPI_IN_PLACE, sums[at].data.start, COUNT, MPI_INT, MPI_SUM, WORLD,
                       &sums[at].request);
    }
    for (int call = 0; call < SHORT_CALLS; call++)
        ring_sum(WORLD, HOST_MEMORY, 1);
    for (int at = AT_ONCE - 1; at >= 0; at--) {
        sum_finish(&sums[at], at);
        gpu_free(sums[at].data);
    }
    sum_finish(persistent, round);
}

static bool long_sum_is_staged(enum memory_kind kind)
{
    struct pvar staged = pvar_start("gpu_staged_collective_bytes");
    ring_sum(WORLD, kind, COUNT);
    int is_staged = pvar_end(staged) > 0;
    MPI_Allreduce(MPI_IN_PLACE, &is_staged, 1, MPI_INT, MPI_LOR, WORLD);
    return is_staged;
}

int main(void)
{
    gpu_start();
    join_ring(MPI_THREAD_SINGLE);
    struct sum persistent = {.data = gpu_allocate(HOST_MEMORY, BYTES)};
    MPI_Allreduce_init(MPI_IN_PLACE, persistent.data.start, COUNT, MPI_INT, MPI_SUM, WORLD,
                       MPI_INFO_NULL, &persistent.request);
    for (int round = 0; round < 10; round++)
        run_round(&persistent, HOST_MEMORY, round);

    enum memory_kind kind = rank == size - 1 ? DEVICE_MEMORY : HOST_MEMORY;
    for (int round = 0; long_sum_is_staged(kind); round++) {
        CHECK(round < MOST_ROUNDS);
        run_round(&persistent, kind, round);
    }
    for (int round = 0; round < 4; round++)
        run_round(&persistent, round % 2 ? DEVICE_MEMORY : own_memory_kind(), round);
    CHECK(!long_sum_is_staged(DEVICE_MEMORY));
    MPI_Request_free(&persistent.request);
    gpu_free(persistent.data);
    return MPI_Finalize();
}
