/* A buffer that a call does not use may have any address, even one with the bits that Weft marks
 * device buffers with. That holds before the driver is loaded, and after.
 * ranks: 1 3 */
#include "gpu_ring.h"

static void empty_messages(void *stray)
{
    MPI_Request requests[2];
    MPI_Irecv(stray, 0, MPI_INT, left, 0, WORLD, &requests[0]);
    MPI_Issend(stray, 0, MPI_INT, right, 0, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Sendrecv(NULL, 0, MPI_INT, right, 0, stray, 0, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(stray, 0, MPI_INT, right, 0, left, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(stray, 5, MPI_INT, MPI_PROC_NULL, 0, MPI_PROC_NULL, 0, WORLD,
                         MPI_STATUS_IGNORE);
    MPI_Reduce_local(stray, stray, 0, MPI_INT, MPI_SUM);
    MPI_Bcast(stray, 0, MPI_INT, 0, WORLD);
}

static void away_from_root(void *stray)
{
    int own = rank + 1, result = 0, *all = check_allocate(sizeof(int) * (size_t)size);
    MPI_Reduce(&own, rank ? stray : &result, 1, MPI_INT, MPI_SUM, 0, WORLD);
    CHECK_EQUAL(result, rank ? 0 : size * (size + 1) / 2);
    MPI_Exscan(&own, rank ? &result : stray, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(rank == 0 || result == rank * (rank + 1) / 2);
    MPI_Gather(&own, 1, MPI_INT, rank ? stray : all, 1, MPI_INT, 0, WORLD);
    MPI_Scatter(rank ? stray : all, 1, MPI_INT, &result, 1, MPI_INT, 0, WORLD);
    CHECK_EQUAL(result, own);
    free(all);
}

/* The block from the right has no data, and its displacement leads nowhere. */
static void empty_block(void *stray)
{
    MPI_Comm ring;
    MPI_Datatype types[] = {MPI_INT, MPI_INT};
    int got = -1;
    MPI_Cart_create(WORLD, 1, &size, (int[]){true}, false, &ring);
    MPI_Neighbor_alltoallw(&rank, (int[]){0, 1}, (MPI_Aint[]){(MPI_Aint)stray, 0}, types, &got,
                           (int[]){1, 0}, (MPI_Aint[]){0, (MPI_Aint)stray}, types, ring);
    CHECK_EQUAL(got, left);
    MPI_Comm_free(&ring);
}

static void empty_accesses(void *stray)
{
    MPI_Win window;
    MPI_Win_create(stray, 0, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(stray, 0, MPI_INT, right, 0, 0, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static void with_stray_addresses(void)
{
    /* What an uninitialised pointer may hold: the doubles 1 and 100, and debuggers' patterns. */
    static const uintptr_t strays[] = {0x3ff0000000000000, 0x4059000000000000, 0xdeadbeefdeadbeef,
                                       0xcccccccccccccccc};
    for (int at = 0; at < COUNT_OF(strays); at++) {
        away_from_root((void *)strays[at]);
        empty_messages((void *)strays[at]);
        empty_block((void *)strays[at]);
        empty_accesses((void *)strays[at]);
    }
}

int main(void)
{
    join_ring(MPI_THREAD_SINGLE);
    with_stray_addresses();
    gpu_start();
    ring_message(WORLD, DEVICE_MEMORY, 64, 0);
    with_stray_addresses();
    return MPI_Finalize();
}
