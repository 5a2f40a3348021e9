/* Point-to-point messages. Pairs of ranks play ping-pong, and the other patterns go round a ring.
 */
#include "bench.h"

#include <stdlib.h>

enum { MANY = 1024 };

enum variant { PLAIN, SYNCHRONOUS, FROM_ANY, PROBED };

static void send_to(struct trial *trial, int partner, enum variant variant)
{
    write_own(trial, trial->send, 1);
    if (variant == SYNCHRONOUS)
        MPI_Ssend(trial->send, trial->count, MPI_DOUBLE, partner, trial->tag, trial->comm);
    else
        MPI_Send(trial->send, trial->count, MPI_DOUBLE, partner, trial->tag, trial->comm);
}

static void receive_from(struct trial *trial, int partner, enum variant variant)
{
    int count = trial->count;
    if (variant == PROBED) {
        MPI_Status status;
        MPI_Probe(partner, trial->tag, trial->comm, &status);
        MPI_Get_count(&status, MPI_DOUBLE, &count);
    }
    MPI_Recv(trial->receive, count, MPI_DOUBLE, variant == FROM_ANY ? MPI_ANY_SOURCE : partner,
             trial->tag, trial->comm, MPI_STATUS_IGNORE);
    check_block(trial, trial->receive, partner, 0);
}

static void round_trip(struct trial *trial, enum variant variant)
{
    int partner = trial->rank ^ 1;
    if (partner == trial->size)
        return;
    if (trial->rank < partner)
        send_to(trial, partner, variant);
    receive_from(trial, partner, variant);
    if (trial->rank > partner)
        send_to(trial, partner, variant);
}

void step_pingpong(struct trial *trial)
{
    round_trip(trial, PLAIN);
}

static void step_synchronous(struct trial *trial)
{
    round_trip(trial, SYNCHRONOUS);
}

static void step_any_source(struct trial *trial)
{
    round_trip(trial, FROM_ANY);
}

static void step_probe(struct trial *trial)
{
    round_trip(trial, PROBED);
}

static void shift(struct trial *trial, double *send, double *receive)
{
    write_own(trial, send, 1);
    MPI_Sendrecv(send, trial->count, MPI_DOUBLE, trial->next, trial->tag, receive, trial->count,
                 MPI_DOUBLE, trial->previous, trial->tag, trial->comm, MPI_STATUS_IGNORE);
    check_block(trial, receive, trial->previous, 0);
}

void step_exchange(struct trial *trial)
{
    shift(trial, trial->send, trial->receive);
}

static void step_new_buffers(struct trial *trial)
{
    double *both = allocate(2 * sizeof(double) * trial->count);
    shift(trial, both, block_of(trial, both, 1));
    free(both);
}

static void step_replace(struct trial *trial)
{
    write_own(trial, trial->send, 1);
    MPI_Sendrecv_replace(trial->send, trial->count, MPI_DOUBLE, trial->next, trial->tag,
                         trial->previous, trial->tag, trial->comm, MPI_STATUS_IGNORE);
    check_block(trial, trial->send, trial->previous, 0);
}

static void halo(struct trial *trial, bool polls)
{
    int sides[] = {trial->previous, trial->next}, done = 0;
    MPI_Request requests[4];
    for (int side = 0; side < 2; side++)
        MPI_Irecv(block_of(trial, trial->receive, side), trial->count, MPI_DOUBLE, sides[side],
                  1 - side, trial->comm, &requests[side]);
    write_own(trial, trial->send, 2);
    for (int side = 0; side < 2; side++)
        MPI_Isend(block_of(trial, trial->send, side), trial->count, MPI_DOUBLE, sides[side], side,
                  trial->comm, &requests[2 + side]);
    if (!polls)
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    while (polls && !done)
        MPI_Testall(4, requests, &done, MPI_STATUSES_IGNORE);
    for (int side = 0; side < 2; side++)
        check_block(trial, block_of(trial, trial->receive, side), sides[side], 1 - side);
}

static void step_halo(struct trial *trial)
{
    halo(trial, false);
}

static void step_halo_polled(struct trial *trial)
{
    halo(trial, true);
}

static void begin_persistent(struct trial *trial)
{
    MPI_Recv_init(trial->receive, trial->count, MPI_DOUBLE, trial->previous, 0, trial->comm,
                  &trial->requests[0]);
    MPI_Send_init(trial->send, trial->count, MPI_DOUBLE, trial->next, 0, trial->comm,
                  &trial->requests[1]);
}

static void step_persistent(struct trial *trial)
{
    MPI_Start(&trial->requests[0]);
    write_own(trial, trial->send, 1);
    MPI_Start(&trial->requests[1]);
    MPI_Waitall(2, trial->requests, MPI_STATUSES_IGNORE);
    check_block(trial, trial->receive, trial->previous, 0);
}

/* Each message has its own tag. With a stride of 1 they come in the order of their receives. */
static void start_messages(struct trial *trial, int messages, int stride, MPI_Request *requests)
{
    for (int block = 0; block < messages; block++)
        MPI_Irecv(block_of(trial, trial->receive, block), trial->count, MPI_DOUBLE, trial->previous,
                  trial->tag + block, trial->comm, requests++);
    write_own(trial, trial->send, messages);
    for (int sent = 0; sent < messages; sent++) {
        int block = sent * stride % messages;
        MPI_Isend(block_of(trial, trial->send, block), trial->count, MPI_DOUBLE, trial->next,
                  trial->tag + block, trial->comm, requests++);
    }
}

static void check_messages(struct trial *trial, int messages)
{
    check_values(trial, trial->receive, messages * trial->count,
                 first_value(trial, trial->previous), 1);
}

void step_burst(struct trial *trial)
{
    MPI_Request requests[2 * BURST];
    start_messages(trial, BURST, 1, requests);
    MPI_Waitall(2 * BURST, requests, MPI_STATUSES_IGNORE);
    check_messages(trial, BURST);
}

static void step_burst_waitany(struct trial *trial)
{
    MPI_Request requests[2 * BURST];
    start_messages(trial, BURST, 1, requests);
    for (int index = 0; index != MPI_UNDEFINED;)
        MPI_Waitany(2 * BURST, requests, &index, MPI_STATUS_IGNORE);
    check_messages(trial, BURST);
}

static void step_out_of_order(struct trial *trial)
{
    MPI_Request requests[2 * MANY];
    start_messages(trial, MANY, MANY / 3, requests);
    MPI_Waitall(2 * MANY, requests, MPI_STATUSES_IGNORE);
    check_messages(trial, MANY);
}

const struct operation message_operations[] = {
    {"pingpong", step_pingpong, .sizes = {8, 128, KIB, 8 * KIB, 64 * KIB, 256 * KIB, MIB, 4 * MIB}},
    {"synchronous", step_synchronous, .sizes = {8, 16 * KIB}},
    {"any_source", step_any_source, .sizes = {8, 16 * KIB}},
    {"probe", step_probe, .sizes = {8, 16 * KIB}},
    {"exchange", step_exchange, .sizes = {64, 4 * KIB, 512 * KIB}},
    {"new_buffers", step_new_buffers, .sizes = {16 * KIB, 4 * MIB}},
    {"replace", step_replace, .sizes = {512, 512 * KIB}},
    {"halo", step_halo, .sizes = {8, 512, 8 * KIB, 48 * KIB, 2 * MIB}, .blocks = 2},
    {"halo_polled", step_halo_polled, .sizes = {512, 64 * KIB}, .blocks = 2},
    {"persistent", step_persistent, .sizes = {8, 2 * KIB, 128 * KIB}, begin_persistent},
    {"burst", step_burst, .sizes = {8, 256, 16 * KIB}, .blocks = BURST},
    {"burst_waitany", step_burst_waitany, .sizes = {64, KIB}, .blocks = BURST},
    {"out_of_order", step_out_of_order, .sizes = {8}, .blocks = MANY},
    {0},
};
