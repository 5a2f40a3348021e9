/* Collectives that move data, and the barrier. The v-forms keep their counts and displacements in
 * `indices`; an operation without those calls the plain form. */
#include "bench.h"

static void begin_counts(struct trial *trial)
{
    trial->indices = allocate(2 * sizeof(int) * trial->size);
    for (int rank = 0; rank < trial->size; rank++) {
        trial->indices[rank] = trial->count;
        trial->indices[trial->size + rank] = rank * trial->count;
    }
}

#define PLAIN(buffer) trial->buffer, trial->count, MPI_DOUBLE
#define COUNTED(buffer) trial->buffer, trial->indices, trial->indices + trial->size, MPI_DOUBLE

static void check_from_each(struct trial *trial, int block)
{
    for (int rank = 0; rank < trial->size; rank++)
        check_block(trial, block_of(trial, trial->receive, rank), rank, block);
}

static void step_barrier(struct trial *trial)
{
    trial->wrong |= MPI_Barrier(trial->comm) != MPI_SUCCESS;
}

static void broadcast(struct trial *trial, MPI_Request *request)
{
    int root = root_of(trial);
    if (trial->rank == root)
        write_own(trial, trial->receive, 1);
    if (request) {
        MPI_Ibcast(PLAIN(receive), root, trial->comm, request);
        MPI_Wait(request, MPI_STATUS_IGNORE);
    } else {
        MPI_Bcast(PLAIN(receive), root, trial->comm);
    }
    check_block(trial, trial->receive, root, 0);
}

void step_bcast(struct trial *trial)
{
    broadcast(trial, NULL);
}

static void step_ibcast(struct trial *trial)
{
    broadcast(trial, &(MPI_Request){MPI_REQUEST_NULL});
}

static void step_gather(struct trial *trial)
{
    write_own(trial, trial->send, 1);
    if (trial->indices)
        MPI_Gatherv(PLAIN(send), COUNTED(receive), root_of(trial), trial->comm);
    else
        MPI_Gather(PLAIN(send), PLAIN(receive), root_of(trial), trial->comm);
    if (trial->rank == root_of(trial))
        check_from_each(trial, 0);
}

static void step_scatter(struct trial *trial)
{
    if (trial->rank == root_of(trial))
        write_own(trial, trial->send, trial->size);
    if (trial->indices)
        MPI_Scatterv(COUNTED(send), PLAIN(receive), root_of(trial), trial->comm);
    else
        MPI_Scatter(PLAIN(send), PLAIN(receive), root_of(trial), trial->comm);
    check_block(trial, trial->receive, root_of(trial), trial->rank);
}

static void step_allgather(struct trial *trial)
{
    write_own(trial, trial->send, 1);
    if (trial->indices)
        MPI_Allgatherv(PLAIN(send), COUNTED(receive), trial->comm);
    else
        MPI_Allgather(PLAIN(send), PLAIN(receive), trial->comm);
    check_from_each(trial, 0);
}

void step_alltoall(struct trial *trial)
{
    write_own(trial, trial->send, trial->size);
    if (trial->indices)
        MPI_Alltoallv(COUNTED(send), COUNTED(receive), trial->comm);
    else
        MPI_Alltoall(PLAIN(send), PLAIN(receive), trial->comm);
    check_from_each(trial, trial->rank);
}

static void step_ialltoall(struct trial *trial)
{
    MPI_Request request;
    write_own(trial, trial->send, trial->size);
    MPI_Ialltoall(PLAIN(send), PLAIN(receive), trial->comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_from_each(trial, trial->rank);
}

void begin_ring(struct trial *trial)
{
    MPI_Cart_create(MPI_COMM_WORLD, 1, &trial->size, &(int){true}, false, &trial->own_comm);
    trial->comm = trial->own_comm;
}

/* Both sides get the same data, as MPIs disagree on the order where both are one rank. */
void step_neighbours(struct trial *trial)
{
    write_own(trial, trial->send, 1);
    write_own(trial, block_of(trial, trial->send, 1), 1);
    MPI_Neighbor_alltoall(PLAIN(send), PLAIN(receive), trial->comm);
    check_block(trial, trial->receive, trial->previous, 0);
    check_block(trial, block_of(trial, trial->receive, 1), trial->next, 0);
}

#define ALL .blocks = BLOCK_FOR_EACH_RANK

const struct operation collective_operations[] = {
    {"barrier", step_barrier, .sizes = {8}},
    {"bcast", step_bcast, .sizes = {8, 2 * KIB, 64 * KIB, 4 * MIB}},
    {"ibcast", step_ibcast, .sizes = {8, 16 * KIB, MIB}},
    {"gather", step_gather, .sizes = {8, 4 * KIB, 256 * KIB}, ALL},
    {"gatherv", step_gather, .sizes = {64, 16 * KIB}, begin_counts, ALL},
    {"scatter", step_scatter, .sizes = {8, 4 * KIB, 256 * KIB}, ALL},
    {"scatterv", step_scatter, .sizes = {64, 16 * KIB}, begin_counts, ALL},
    {"allgather", step_allgather, .sizes = {8, 4 * KIB, 256 * KIB}, ALL},
    {"allgatherv", step_allgather, .sizes = {64, 16 * KIB, 512 * KIB}, begin_counts, ALL},
    {"alltoall", step_alltoall, .sizes = {8, 4 * KIB, 256 * KIB}, ALL},
    {"alltoallv", step_alltoall, .sizes = {64, 16 * KIB, 512 * KIB}, begin_counts, ALL},
    {"ialltoall", step_ialltoall, .sizes = {64, 16 * KIB}, ALL},
    {"neighbor_alltoall", step_neighbours, .sizes = {8, 4 * KIB, 256 * KIB}, begin_ring,
     .blocks = 2},
    {0},
};
