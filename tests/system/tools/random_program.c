/* A random program: random_program SEED [broken].
 *
 * All ranks draw the same list of steps, and each does its part of them in order, so the program is
 * correct; ranks nap at random, so that the others stand still. A broken one leaves out one rank's
 * part of one step, chosen so that another rank cannot get past it, and says which. */
#include "check.h"

#include <mpi.h>
#include <unistd.h>

enum { STEPS = 24, LONG = 300000, LONGEST_NAP = 12000 };

enum kind {
    SEND,
    SYNCHRONOUS_SEND,
    LONG_SEND,
    PROBED_SEND,
    SHIFT,
    BARRIER,
    ALLREDUCE,
    IALLREDUCE,
    ALLTOALL,
    LOCKED_ADD,
    KINDS
};

struct step {
    enum kind kind;
    int from, to; /* two different ranks */
    int napper, nap;
};

static int rank, size;
static char out[LONG], in[LONG];
static MPI_Win windows[2];

static void pass_message(struct step step, int tag, MPI_Comm comm)
{
    int count = step.kind == LONG_SEND ? LONG : 8;
    memset(out, tag, count);
    if (rank == step.from && step.kind == SYNCHRONOUS_SEND)
        MPI_Ssend(out, count, MPI_BYTE, step.to, tag, comm);
    else if (rank == step.from)
        MPI_Send(out, count, MPI_BYTE, step.to, tag, comm);
    if (rank != step.to)
        return;
    if (step.kind == PROBED_SEND)
        MPI_Probe(MPI_ANY_SOURCE, tag, comm, MPI_STATUS_IGNORE);
    MPI_Recv(in, count, MPI_BYTE, step.from, tag, comm, MPI_STATUS_IGNORE);
    CHECK_EQUAL(in[count - 1], tag);
}

static void shift(int tag, MPI_Comm comm)
{
    MPI_Request requests[2];
    MPI_Irecv(in, LONG, MPI_BYTE, (rank + size - 1) % size, tag, comm, &requests[0]);
    MPI_Isend(out, tag % 2 ? LONG : 8, MPI_BYTE, (rank + 1) % size, tag, comm, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void sum(enum kind kind, MPI_Comm comm)
{
    int one = 1, total;
    MPI_Request request = MPI_REQUEST_NULL;
    if (kind == ALLREDUCE)
        MPI_Allreduce(&one, &total, 1, MPI_INT, MPI_SUM, comm);
    else
        MPI_Iallreduce(&one, &total, 1, MPI_INT, MPI_SUM, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(total, size);
}

static void add_under_lock(struct step step, MPI_Win window)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, step.to, 0, window);
    MPI_Accumulate(&rank, 1, MPI_INT, step.to, 0, 1, MPI_INT, MPI_SUM, window);
    if (rank == step.from)
        usleep(step.nap);
    MPI_Win_unlock(step.to, window);
}

static void take_part(struct step step, int number, MPI_Comm comm)
{
    if (step.kind <= PROBED_SEND)
        pass_message(step, number, comm);
    else if (step.kind == SHIFT)
        shift(number, comm);
    else if (step.kind == BARRIER)
        MPI_Barrier(comm);
    else if (step.kind == ALLTOALL)
        MPI_Alltoall(out, LONG / size, MPI_BYTE, in, LONG / size, MPI_BYTE, comm);
    else if (step.kind == LOCKED_ADD)
        add_under_lock(step, windows[number % 2]);
    else
        sum(step.kind, comm);
}

static struct step draw_step(int kinds)
{
    struct step step = {.kind = random_below(kinds)};
    step.from = random_below(size);
    step.to = (step.from + 1 + random_below(size - 1)) % size;
    step.napper = random_below(2 * size);
    step.nap = random_below(LONGEST_NAP);
    return step;
}

int main(int count, char **words)
{
    static int exposed;
    int *allocated;
    MPI_Comm comms[2] = {MPI_COMM_WORLD}, apart;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
    MPI_Win_create(&exposed, sizeof exposed, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &windows[0]);
    MPI_Win_allocate(sizeof exposed, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &allocated, &windows[1]);
    /* The step that may be broken has this to itself, so no later call takes the missing place. */
    MPI_Comm_dup(MPI_COMM_WORLD, &apart);
    MPI_Barrier(apart);

    random_seed(strtoull(words[1], NULL, 10));
    int weak = random_below(STEPS);
    for (int number = 0; number < STEPS; number++) {
        struct step step = draw_step(number == weak ? LOCKED_ADD : KINDS);
        bool needs_receive = step.kind == SYNCHRONOUS_SEND && random_below(2);
        if (rank == step.napper)
            usleep(step.nap);
        if (count > 2 && number == weak && rank == (needs_receive ? step.to : step.from))
            printf("rank %d leaves out step %d, of kind %d\n", rank, number, step.kind);
        else
            take_part(step, number, number == weak ? apart : comms[random_below(2)]);
    }
    MPI_Win_free(&windows[0]);
    MPI_Win_free(&windows[1]);
    MPI_Comm_free(&comms[1]);
    MPI_Comm_free(&apart);
    MPI_Finalize();
    return 0;
}
