/* A long random run of the collectives that use shared memory, in which ranks get ahead of each
 * other, and free communicators that others still read from. With the low limit, some communicators
 * get no shared memory because of a single member.
 * ranks: 2 3 6
 * with: WEFT_COLL_SHARED_AFTER=0 WEFT_COLL_SHARED_PIECE_SIZE=8K 2 5
 * with: WEFT_COLL_SHARED_AFTER=1 WEFT_COLL_SHARED_LIMIT=2 4 */
#include "check.h"

#include <mpi.h>
#include <unistd.h>

enum { MOST_WORDS = 40000, MOST_RANKS = 8, COMMUNICATORS = 6, CALLS = 150 };

static int64_t in[MOST_WORDS], out[MOST_WORDS];

static int64_t word(int call, int rank, int index)
{
    return (int64_t)call * 1000003 + (int64_t)rank * 50021 + index;
}

static void broadcast(MPI_Comm comm, int rank, int call, int count, int root)
{
    MPI_Bcast(rank == root ? in : out, count, MPI_INT64_T, root, comm);
    for (int index = 0; rank != root && index < count; index++)
        CHECK_EQUAL(out[index], word(call, root, index));
}

static void call_at_random(MPI_Comm comm, int call)
{
    static const int most_counts[] = {3, 8, 130, 2200, MOST_WORDS};
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    int count = (int)random_between(1, most_counts[random_below(call % 10 ? 4 : 5)]);
    int root = (int)random_below(MOST_RANKS) % size, kind = (int)random_below(8);
    int block = count / size;
    for (int index = 0; index < count; index++)
        in[index] = word(call, rank, index);
    if (random_below(300) == rank)
        usleep(3000);

    if (kind == 0)
        MPI_Barrier(comm);
    else if (kind == 1)
        MPI_Allreduce(in, out, count, MPI_INT64_T, MPI_SUM, comm);
    else if (kind == 2)
        MPI_Reduce(in, out, count, MPI_INT64_T, MPI_SUM, root, comm);
    else if (kind == 3)
        MPI_Alltoall(in, block, MPI_INT64_T, out, block, MPI_INT64_T, comm);
    else if (kind == 4)
        MPI_Allgather(in, block, MPI_INT64_T, out, block, MPI_INT64_T, comm);
    else
        broadcast(comm, rank, call, count, root);

    for (int index = 0; (kind == 1 || (kind == 2 && rank == root)) && index < count; index++)
        CHECK_EQUAL(out[index], (word(call, 0, index) + word(call, size - 1, index)) * size / 2);
    for (int index = 0; (kind == 3 || kind == 4) && index < block * size; index++)
        CHECK_EQUAL(out[index],
                    word(call, index / block, (kind == 3) * rank * block + index % block));
}

/* Rank 0 runs ahead of the others as far as it can, and frees the communicator first. */
static void broadcast_and_free(MPI_Comm comm, int count)
{
    int rank;
    MPI_Comm_rank(comm, &rank);
    for (int call = 0; call < 40; call++) {
        for (int index = 0; index < count; index++)
            in[index] = word(call, rank, index);
        if (rank != 0 && call % 20 == 19)
            usleep(2000);
        broadcast(comm, rank, call, count, 0);
    }
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm most, comm;
    MPI_Comm_split(MPI_COMM_WORLD, rank == 0, 0, &most);
    for (int call = 0; call < CALLS; call++)
        call_at_random(most, call);
    for (int iteration = 0; iteration < COMMUNICATORS; iteration++) {
        MPI_Comm_split(MPI_COMM_WORLD, 0, iteration % 2 ? -rank : rank, &comm);
        for (int call = 0; call < CALLS; call++)
            call_at_random(comm, call);
        broadcast_and_free(comm, iteration % 3 ? 1 : 100);
    }
    MPI_Comm_free(&most);
    MPI_Finalize();
    return 0;
}
