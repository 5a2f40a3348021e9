/* The other ranks die one after another, each at another stage of its messages with rank 0. That
 * gets an error, and keeps none of their memory mapped. */
#include "gpu_ring.h"

#include <mpi-ext.h>
#include <signal.h>

enum { BYTES = 640000, MOST_POLLS = 100000 };
enum stage { BEFORE_MATCH, WHILE_RECEIVING, WHILE_SENDING, WHILE_DEVICE_IS_BUSY, STAGES };
enum { TAG_DATA, TAG_DIE, TAG_NEVER_SENT };

static void be_victim(enum stage stage, struct typed_buffer *data)
{
    MPI_Request request;
    MPI_Sendrecv_replace(TYPED(*data), 0, TAG_DATA, 0, TAG_DATA, WORLD, MPI_STATUS_IGNORE);
    if (stage == WHILE_SENDING)
        MPI_Irecv(TYPED(*data), 0, TAG_DATA, WORLD, &request);
    else
        MPI_Isend(TYPED(*data), 0, TAG_DATA, WORLD, &request);
    standin->hold(60);
    MPI_Recv(NULL, 0, MPI_BYTE, 0, TAG_DIE, WORLD, MPI_STATUS_IGNORE);
    raise(SIGKILL);
}

static bool says_dead(int error)
{
    int class = MPI_SUCCESS;
    MPI_Error_class(error, &class);
    return class == MPIX_ERR_PROC_FAILED;
}

/* A message that this rank's device copies may be whole before its peer dies. */
static void survive(int victim, enum stage stage, struct typed_buffer *data)
{
    MPI_Request request = MPI_REQUEST_NULL;
    CHECK_EQUAL(MPI_Sendrecv_replace(TYPED(*data), victim, TAG_DATA, victim, TAG_DATA, WORLD,
                                     MPI_STATUS_IGNORE),
                MPI_SUCCESS);
    if (stage != WHILE_SENDING)
        MPI_Probe(victim, TAG_DATA, WORLD, MPI_STATUS_IGNORE);
    if (stage == WHILE_DEVICE_IS_BUSY)
        standin->hold(0.1);
    if (stage == WHILE_SENDING)
        MPI_Isend(TYPED(*data), victim, TAG_DATA, WORLD, &request);
    else if (stage != BEFORE_MATCH)
        MPI_Irecv(TYPED(*data), victim, TAG_DATA, WORLD, &request);
    MPI_Send(NULL, 0, MPI_BYTE, victim, TAG_DIE, WORLD);
    CHECK(says_dead(MPI_Recv(NULL, 0, MPI_BYTE, victim, TAG_NEVER_SENT, WORLD, MPI_STATUS_IGNORE)));
    int error = MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(error == MPI_SUCCESS || says_dead(error));
    if (stage == BEFORE_MATCH)
        CHECK(says_dead(MPI_Recv(TYPED(*data), victim, TAG_DATA, WORLD, MPI_STATUS_IGNORE)));
    CHECK_EQUAL(standin->count("pending"), 0);
    for (int polls = 0; standin->count("mappings") > 0; polls++) {
        CHECK(polls < MOST_POLLS);
        MPI_Iprobe(0, TAG_NEVER_SENT, WORLD, &(int){0}, MPI_STATUS_IGNORE);
    }
}

static void play(int victim)
{
    struct typed_buffer data = typed_create_strided(DEVICE_MEMORY, BYTES, victim > STAGES ? 64 : 0);
    if (rank == victim)
        be_victim(victim % STAGES, &data);
    survive(victim, victim % STAGES, &data);
    typed_free(&data);
}

int main(void)
{
    gpu_start();
    join_ring(MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int victim = 1; victim < size; victim++)
        if (rank == 0 || rank == victim)
            play(victim);
    return MPI_Finalize();
}
