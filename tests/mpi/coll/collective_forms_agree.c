/* Each collective's nonblocking, persistent and large-count forms give what its plain form gives.
 * ranks: 3 */
#include "check.h"

#include <mpi.h>

enum { RANKS = 3, LENGTH = 16 };

static int sent[LENGTH], received[LENGTH], expected[LENGTH];
static MPI_Request request;

/* The arrays of the int forms, and those of the _c forms. Blocks are in reverse order. */
static const struct {
    int counts[RANKS], places[RANKS], bytes[RANKS];
} small = {{2, 2, 2}, {6, 3, 0}, {24, 12, 0}};
static const struct {
    MPI_Count counts[RANKS];
    MPI_Aint places[RANKS], bytes[RANKS];
} large = {{2, 2, 2}, {6, 3, 0}, {24, 12, 0}};
static const MPI_Datatype types[RANKS] = {MPI_INT, MPI_INT, MPI_INT};

static void reset(void)
{
    for (int i = 0; i < LENGTH; i++)
        received[i] = -sent[i];
}

static void compare(const char *name)
{
    if (memcmp(received, expected, sizeof expected) != 0)
        CHECK_FAIL("%s gives another result", name);
    reset();
}

static void complete(const char *name)
{
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    compare(name);
}

static void run(const char *name)
{
    MPI_Start(&request);
    complete(name);
    MPI_Request_free(&request);
}

#define FORMS(Blocking, Nonblocking, suffix, ...)                                                  \
    MPI_##Blocking##suffix(__VA_ARGS__);                                                           \
    compare(#Blocking #suffix);                                                                    \
    MPI_##Nonblocking##suffix(__VA_ARGS__, &request);                                              \
    complete(#Nonblocking #suffix);                                                                \
    MPI_##Blocking##_init##suffix(__VA_ARGS__, MPI_INFO_NULL, &request);                           \
    run(#Blocking "_init" #suffix)

/* `arguments` is a macro that takes `small` or `large`. */
#define ALL_FORMS(Blocking, Nonblocking, arguments)                                                \
    reset();                                                                                       \
    MPI_##Blocking(arguments(small), comm);                                                        \
    memcpy(expected, received, sizeof expected);                                                   \
    reset();                                                                                       \
    FORMS(Blocking, Nonblocking, , arguments(small), comm);                                        \
    FORMS(Blocking, Nonblocking, _c, arguments(large), comm)

#define EVEN(buffer) buffer, 2, MPI_INT
#define VARYING(buffer, arrays) buffer, arrays.counts, arrays.places, MPI_INT
#define TYPED(buffer, arrays) buffer, arrays.counts, arrays.bytes, types

#define BCAST(arrays) EVEN(received), 1
#define EXCHANGE(arrays) EVEN(sent), EVEN(received)
#define ROOTED(arrays) EXCHANGE(arrays), 1
#define ALLGATHERV(arrays) EVEN(sent), VARYING(received, arrays)
#define GATHERV(arrays) ALLGATHERV(arrays), 1
#define SCATTERV(arrays) VARYING(sent, arrays), EVEN(received), 1
#define ALLTOALLV(arrays) VARYING(sent, arrays), VARYING(received, arrays)
#define ALLTOALLW(arrays) TYPED(sent, arrays), TYPED(received, arrays)
#define NEIGHBOR_ALLTOALLW(arrays)                                                                 \
    sent, arrays.counts, large.bytes, types, received, arrays.counts, large.bytes, types
#define SUM(arrays) sent, EVEN(received), MPI_SUM
#define REDUCE(arrays) SUM(arrays), 1
#define REDUCE_SCATTER(arrays) sent, received, arrays.counts, MPI_INT, MPI_SUM

static void test_moves(MPI_Comm comm)
{
    ALL_FORMS(Bcast, Ibcast, BCAST);
    ALL_FORMS(Gather, Igather, ROOTED);
    ALL_FORMS(Gatherv, Igatherv, GATHERV);
    ALL_FORMS(Scatter, Iscatter, ROOTED);
    ALL_FORMS(Scatterv, Iscatterv, SCATTERV);
    ALL_FORMS(Allgather, Iallgather, EXCHANGE);
    ALL_FORMS(Allgatherv, Iallgatherv, ALLGATHERV);
    ALL_FORMS(Alltoall, Ialltoall, EXCHANGE);
    ALL_FORMS(Alltoallv, Ialltoallv, ALLTOALLV);
    ALL_FORMS(Alltoallw, Ialltoallw, ALLTOALLW);
}

static void test_reductions(MPI_Comm comm)
{
    ALL_FORMS(Reduce, Ireduce, REDUCE);
    ALL_FORMS(Allreduce, Iallreduce, SUM);
    ALL_FORMS(Reduce_scatter, Ireduce_scatter, REDUCE_SCATTER);
    ALL_FORMS(Reduce_scatter_block, Ireduce_scatter_block, SUM);
    ALL_FORMS(Scan, Iscan, SUM);
    ALL_FORMS(Exscan, Iexscan, SUM);
    memcpy(expected, received, sizeof expected);
    FORMS(Barrier, Ibarrier, , comm);
}

static void test_neighbourhoods(MPI_Comm comm)
{
    ALL_FORMS(Neighbor_allgather, Ineighbor_allgather, EXCHANGE);
    ALL_FORMS(Neighbor_allgatherv, Ineighbor_allgatherv, ALLGATHERV);
    ALL_FORMS(Neighbor_alltoall, Ineighbor_alltoall, EXCHANGE);
    ALL_FORMS(Neighbor_alltoallv, Ineighbor_alltoallv, ALLTOALLV);
    ALL_FORMS(Neighbor_alltoallw, Ineighbor_alltoallw, NEIGHBOR_ALLTOALLW);
}

int main(void)
{
    int rank;
    MPI_Comm ring;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < LENGTH; i++)
        sent[i] = 100 * (rank + 1) + i;
    MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){RANKS}, (int[]){true}, false, &ring);
    test_moves(ring);
    test_reductions(ring);
    test_neighbourhoods(ring);
    MPI_Comm_free(&ring);
    MPI_Finalize();
}
