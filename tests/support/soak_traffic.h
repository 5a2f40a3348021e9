/* Random traffic in which every byte is checked. All members of a communicator draw the same random
 * numbers, and so each knows what the others do. */
#pragma once

#include "check.h"

#include <mpi.h>

enum { GAP = 0xa5, MOST_MESSAGES = 24, MOST_COLLECTIVES = 30, MOST_RANKS = 16 };

struct soak_team {
    MPI_Comm comm;
    int rank, size;
};

/* `blocks` of `block` bytes, which start `stride` bytes apart. */
struct soak_layout {
    int blocks, block, stride;
};

static _Atomic int64_t bytes_checked;

static unsigned char byte_of(uint64_t key, int64_t at)
{
    return (unsigned char)(((key + (uint64_t)at) * UINT64_C(0x9e3779b97f4a7c15)) >> 56);
}

/* A different one for each pair of ranks. */
static uint64_t key_for(uint64_t key, int from, int to)
{
    return key + ((uint64_t)(from * MOST_RANKS + to) << 32);
}

/* Mostly short, and now and then long enough for each protocol. */
static int random_size(int longest)
{
    return (int)random_below((longest >> random_below(random_below(16) ? 16 : 1)) + 1);
}

static struct soak_layout dense(int size)
{
    return (struct soak_layout){1, size, size};
}

static struct soak_layout perhaps_spread(struct soak_layout layout)
{
    layout.stride = layout.block + (random_below(3) ? 0 : (int)random_between(1, 9));
    return layout;
}

static struct soak_layout random_layout(int longest)
{
    int block = (int)random_between(1, 200);
    return (struct soak_layout){random_size(longest) / block, block, block};
}

static size_t span_of(struct soak_layout layout)
{
    return (size_t)layout.blocks * (size_t)layout.stride;
}

static MPI_Datatype type_of(struct soak_layout layout)
{
    MPI_Datatype type;
    MPI_Type_vector(layout.blocks, layout.block, layout.stride, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
}

static unsigned char *blank(size_t size)
{
    return memset(check_allocate(size), GAP, size);
}

static unsigned char *fill(unsigned char *buffer, struct soak_layout layout, uint64_t key)
{
    for (int64_t block = 0; block < layout.blocks; block++)
        for (int at = 0; at < layout.block; at++)
            buffer[block * layout.stride + at] = byte_of(key, block * layout.block + at);
    return buffer;
}

static void verify(const unsigned char *buffer, struct soak_layout layout, uint64_t key)
{
    for (int64_t block = 0; block < layout.blocks; block++)
        for (int at = 0; at < layout.stride; at++)
            CHECK_EQUAL(buffer[block * layout.stride + at],
                        at < layout.block ? byte_of(key, block * layout.block + at) : GAP);
    bytes_checked += (int64_t)span_of(layout);
}

struct soak_message {
    int from, to, tag;
    bool synchronous, any_tag, probed;
    struct soak_layout sent, received;
    uint64_t key;
    unsigned char *out, *in;
};

static void start_send(struct soak_team team, struct soak_message *message, MPI_Request *request)
{
    MPI_Datatype type = type_of(message->sent);
    message->out = fill(blank(span_of(message->sent)), message->sent, message->key);
    (message->synchronous ? MPI_Issend : MPI_Isend)(message->out, 1, type, message->to,
                                                    message->tag, team.comm, request);
    MPI_Type_free(&type);
}

/* A probe waits, so it is used only once this rank has started all its sends. */
static void start_receive(struct soak_team team, struct soak_message *message, bool may_wait,
                          MPI_Request *request)
{
    MPI_Datatype type = type_of(message->received);
    MPI_Message matched;
    int tag = message->any_tag ? MPI_ANY_TAG : message->tag;
    message->in = blank(span_of(message->received));
    if (message->probed && may_wait) {
        MPI_Mprobe(message->from, tag, team.comm, &matched, MPI_STATUS_IGNORE);
        MPI_Imrecv(message->in, 1, type, &matched, request);
    } else {
        MPI_Irecv(message->in, 1, type, message->from, tag, team.comm, request);
    }
    MPI_Type_free(&type);
}

static struct soak_message random_message(struct soak_team team)
{
    struct soak_message message = {0};
    message.from = (int)random_below(team.size);
    message.to = (int)random_below(team.size);
    message.tag = (int)random_below(3);
    message.synchronous = !random_below(5);
    message.any_tag = !random_below(5);
    message.probed = !random_below(5);
    message.sent = perhaps_spread(random_layout(random_below(32) ? 200000 : 3000000));
    message.received = perhaps_spread(message.sent);
    message.key = random_next();
    return message;
}

static void exchange_messages(struct soak_team team)
{
    struct soak_message messages[MOST_MESSAGES];
    MPI_Request requests[2 * MOST_MESSAGES];
    int count = (int)random_between(1, MOST_MESSAGES), started = 0;
    bool receives_first = random_next() >> team.rank & 1;
    for (int i = 0; i < count; i++)
        messages[i] = random_message(team);
    for (int pass = 0; pass < 2; pass++) {
        bool receiving = receives_first == (pass == 0);
        for (struct soak_message *message = messages; message < messages + count; message++)
            if (receiving && message->to == team.rank)
                start_receive(team, message, !receives_first, &requests[started++]);
            else if (!receiving && message->from == team.rank)
                start_send(team, message, &requests[started++]);
    }
    MPI_Waitall(started, requests, MPI_STATUSES_IGNORE);
    for (struct soak_message *message = messages; message < messages + count; message++) {
        if (message->in)
            verify(message->in, message->received, message->key);
        free(message->in);
        free(message->out);
    }
}

/* Makes the blocking call or, by chance, its nonblocking form and a wait. */
#define EITHER_FORM(blocking, nonblocking, ...)                                                    \
    do {                                                                                           \
        MPI_Request request_ = MPI_REQUEST_NULL;                                                   \
        random_below(4) ? blocking(__VA_ARGS__) : nonblocking(__VA_ARGS__, &request_);             \
        MPI_Wait(&request_, MPI_STATUS_IGNORE);                                                    \
    } while (0)

static void broadcast(struct soak_team team, uint64_t key)
{
    struct soak_layout layout = perhaps_spread(random_layout(300000));
    int root = (int)random_below(team.size);
    MPI_Datatype type = type_of(layout);
    unsigned char *buffer = blank(span_of(layout));
    if (team.rank == root)
        fill(buffer, layout, key);
    EITHER_FORM(MPI_Bcast, MPI_Ibcast, buffer, 1, type, root, team.comm);
    verify(buffer, layout, key);
    MPI_Type_free(&type);
    free(buffer);
}

static void add_up(struct soak_team team, uint64_t key)
{
    int count = random_size(100000);
    bool scan = !random_below(4);
    unsigned char *own = fill(blank(count), dense(count), key_for(key, team.rank, 0));
    unsigned char *sums = blank(count);
    if (scan)
        EITHER_FORM(MPI_Scan, MPI_Iscan, own, sums, count, MPI_UINT8_T, MPI_SUM, team.comm);
    else
        EITHER_FORM(MPI_Allreduce, MPI_Iallreduce, own, sums, count, MPI_UINT8_T, MPI_SUM,
                    team.comm);
    for (int at = 0; at < count; at++) {
        for (int rank = 0; rank < (scan ? team.rank + 1 : team.size); rank++)
            sums[at] -= byte_of(key_for(key, rank, 0), at);
        CHECK_EQUAL(sums[at], 0);
    }
    bytes_checked += count;
    free(own);
    free(sums);
}

static void exchange_blocks(struct soak_team team, uint64_t key)
{
    int count = random_size(50000);
    bool gather = random_below(2);
    unsigned char *out = blank(count * team.size), *in = blank(count * team.size);
    for (int rank = 0; rank < team.size; rank++)
        fill(out + rank * count, dense(count), key_for(key, team.rank, rank));
    if (gather)
        EITHER_FORM(MPI_Allgather, MPI_Iallgather, out, count, MPI_BYTE, in, count, MPI_BYTE,
                    team.comm);
    else
        EITHER_FORM(MPI_Alltoall, MPI_Ialltoall, out, count, MPI_BYTE, in, count, MPI_BYTE,
                    team.comm);
    for (int rank = 0; rank < team.size; rank++)
        verify(in + rank * count, dense(count), key_for(key, rank, gather ? 0 : team.rank));
    free(out);
    free(in);
}

static void run_collectives(struct soak_team team)
{
    static void (*const kinds[])(struct soak_team, uint64_t) = {broadcast, add_up, exchange_blocks};
    for (int64_t left = random_below(MOST_COLLECTIVES >> random_below(4)); left >= 0; left--) {
        uint64_t key = random_next();
        kinds[random_below(3)](team, key);
        if (!random_below(8))
            EITHER_FORM(MPI_Barrier, MPI_Ibarrier, team.comm);
    }
}

/* Each rank's part of a window is a counter, and then a slot for each rank. */
struct soak_window {
    MPI_Win window;
    unsigned char *memory, *own_memory;
    MPI_Aint starts[MOST_RANKS];
    bool locks;
};

static struct soak_window open_window(struct soak_team team, MPI_Aint size)
{
    struct soak_window shared = {.locks = random_below(2)};
    int64_t flavor = random_below(3);
    if (flavor == 0)
        MPI_Win_allocate(size, 1, MPI_INFO_NULL, team.comm, &shared.memory, &shared.window);
    else
        shared.memory = shared.own_memory = check_allocate((size_t)size);
    if (flavor == 1)
        MPI_Win_create(shared.memory, size, 1, MPI_INFO_NULL, team.comm, &shared.window);
    if (flavor == 2) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, team.comm, &shared.window);
        MPI_Win_attach(shared.window, shared.memory, size);
        MPI_Get_address(shared.memory, &shared.starts[team.rank]);
        MPI_Allgather(MPI_IN_PLACE, 1, MPI_AINT, shared.starts, 1, MPI_AINT, team.comm);
    }
    memset(shared.memory, GAP, (size_t)size);
    memset(shared.memory, 0, sizeof(int64_t));
    return shared;
}

static void synchronise(struct soak_team team, const struct soak_window *shared)
{
    if (shared->locks)
        MPI_Barrier(team.comm);
    else
        MPI_Win_fence(0, shared->window);
}

static void use_window(struct soak_team team)
{
    static const int64_t one = 1;
    struct soak_layout own = random_layout(150000), slot = perhaps_spread(own);
    uint64_t key = random_next();
    MPI_Aint first = sizeof(int64_t), span = (MPI_Aint)span_of(slot);
    struct soak_window shared = open_window(team, first + span * team.size);
    MPI_Datatype type = type_of(slot);
    int size = (int)span_of(own), other = (team.rank + 1) % team.size;
    unsigned char *out = blank(size * team.size), *in = blank(size * team.size);
    synchronise(team, &shared);
    for (int to = 0; to < team.size; to++) {
        if (shared.locks)
            MPI_Win_lock(to % 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, to, 0, shared.window);
        MPI_Put(fill(out + to * size, own, key_for(key, team.rank, to)), size, MPI_BYTE, to,
                shared.starts[to] + first + team.rank * span, 1, type, shared.window);
        MPI_Accumulate(&one, 1, MPI_INT64_T, to, shared.starts[to], 1, MPI_INT64_T, MPI_SUM,
                       shared.window);
        if (shared.locks)
            MPI_Win_unlock(to, shared.window);
    }
    synchronise(team, &shared);
    if (shared.locks)
        MPI_Win_lock_all(0, shared.window);
    for (int from = 0; from < team.size; from++) {
        MPI_Get(in + from * size, size, MPI_BYTE, other, shared.starts[other] + first + from * span,
                1, type, shared.window);
        verify(shared.memory + first + from * span, slot, key_for(key, from, team.rank));
    }
    CHECK_EQUAL(*(int64_t *)shared.memory, team.size);
    if (shared.locks)
        MPI_Win_unlock_all(shared.window);
    synchronise(team, &shared);
    for (int from = 0; from < team.size; from++)
        verify(in + from * size, own, key_for(key, from, other));
    MPI_Win_free(&shared.window);
    MPI_Type_free(&type);
    free(shared.own_memory);
    free(out);
    free(in);
}
