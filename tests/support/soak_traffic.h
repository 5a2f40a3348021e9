/* Random traffic in which every byte is checked. All members of a communicator draw the same random
 * numbers, and so each knows what the others do. */
#pragma once

#include "check.h"

#include <mpi.h>

enum { GAP = 0xa5, MOST_MESSAGES = 24, MOST_COLLECTIVES = 30, MOST_RANKS = 16 };

struct team {
    MPI_Comm comm;
    int rank, size;
};

/* `blocks` of `block` bytes, which start `stride` bytes apart. */
struct shape {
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

static struct shape dense(int size)
{
    return (struct shape){1, size, size};
}

static struct shape perhaps_spread(struct shape shape)
{
    shape.stride = shape.block + (random_below(3) ? 0 : (int)random_between(1, 9));
    return shape;
}

static struct shape random_shape(int longest)
{
    int block = (int)random_between(1, 200);
    return (struct shape){random_size(longest) / block, block, block};
}

static size_t span_of(struct shape shape)
{
    return (size_t)shape.blocks * (size_t)shape.stride;
}

static MPI_Datatype type_of(struct shape shape)
{
    MPI_Datatype type;
    MPI_Type_vector(shape.blocks, shape.block, shape.stride, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
}

static unsigned char *blank(size_t size)
{
    return memset(check_allocate(size), GAP, size);
}

static unsigned char *fill(unsigned char *buffer, struct shape shape, uint64_t key)
{
    for (int64_t block = 0; block < shape.blocks; block++)
        for (int at = 0; at < shape.block; at++)
            buffer[block * shape.stride + at] = byte_of(key, block * shape.block + at);
    return buffer;
}

static void verify(const unsigned char *buffer, struct shape shape, uint64_t key)
{
    for (int64_t block = 0; block < shape.blocks; block++)
        for (int at = 0; at < shape.stride; at++)
            CHECK_EQUAL(buffer[block * shape.stride + at],
                        at < shape.block ? byte_of(key, block * shape.block + at) : GAP);
    bytes_checked += (int64_t)span_of(shape);
}

struct letter {
    int from, to, tag;
    bool synchronous, any_tag, probed;
    struct shape sent, received;
    uint64_t key;
    unsigned char *out, *in;
};

static void start_send(struct team team, struct letter *letter, MPI_Request *request)
{
    MPI_Datatype type = type_of(letter->sent);
    letter->out = fill(blank(span_of(letter->sent)), letter->sent, letter->key);
    (letter->synchronous ? MPI_Issend : MPI_Isend)(letter->out, 1, type, letter->to, letter->tag,
                                                   team.comm, request);
    MPI_Type_free(&type);
}

/* A probe waits, so it is used only once this rank has started all its sends. */
static void start_receive(struct team team, struct letter *letter, bool may_wait,
                          MPI_Request *request)
{
    MPI_Datatype type = type_of(letter->received);
    MPI_Message message;
    int tag = letter->any_tag ? MPI_ANY_TAG : letter->tag;
    letter->in = blank(span_of(letter->received));
    if (letter->probed && may_wait) {
        MPI_Mprobe(letter->from, tag, team.comm, &message, MPI_STATUS_IGNORE);
        MPI_Imrecv(letter->in, 1, type, &message, request);
    } else {
        MPI_Irecv(letter->in, 1, type, letter->from, tag, team.comm, request);
    }
    MPI_Type_free(&type);
}

static struct letter random_letter(struct team team)
{
    struct letter letter = {0};
    letter.from = (int)random_below(team.size);
    letter.to = (int)random_below(team.size);
    letter.tag = (int)random_below(3);
    letter.synchronous = !random_below(5);
    letter.any_tag = !random_below(5);
    letter.probed = !random_below(5);
    letter.sent = perhaps_spread(random_shape(random_below(32) ? 200000 : 3000000));
    letter.received = perhaps_spread(letter.sent);
    letter.key = random_next();
    return letter;
}

static void exchange_messages(struct team team)
{
    struct letter letters[MOST_MESSAGES];
    MPI_Request requests[2 * MOST_MESSAGES];
    int count = (int)random_between(1, MOST_MESSAGES), started = 0;
    bool receives_first = random_next() >> team.rank & 1;
    for (int i = 0; i < count; i++)
        letters[i] = random_letter(team);
    for (int pass = 0; pass < 2; pass++) {
        bool receiving = receives_first == (pass == 0);
        for (struct letter *letter = letters; letter < letters + count; letter++)
            if (receiving && letter->to == team.rank)
                start_receive(team, letter, !receives_first, &requests[started++]);
            else if (!receiving && letter->from == team.rank)
                start_send(team, letter, &requests[started++]);
    }
    MPI_Waitall(started, requests, MPI_STATUSES_IGNORE);
    for (struct letter *letter = letters; letter < letters + count; letter++) {
        if (letter->in)
            verify(letter->in, letter->received, letter->key);
        free(letter->in);
        free(letter->out);
    }
}

/* Makes the blocking call or, by chance, its nonblocking form and a wait. */
#define EITHER_FORM(blocking, nonblocking, ...)                                                    \
    do {                                                                                           \
        MPI_Request request_ = MPI_REQUEST_NULL;                                                   \
        random_below(4) ? blocking(__VA_ARGS__) : nonblocking(__VA_ARGS__, &request_);             \
        MPI_Wait(&request_, MPI_STATUS_IGNORE);                                                    \
    } while (0)

static void broadcast(struct team team, uint64_t key)
{
    struct shape shape = perhaps_spread(random_shape(300000));
    int root = (int)random_below(team.size);
    MPI_Datatype type = type_of(shape);
    unsigned char *buffer = blank(span_of(shape));
    if (team.rank == root)
        fill(buffer, shape, key);
    EITHER_FORM(MPI_Bcast, MPI_Ibcast, buffer, 1, type, root, team.comm);
    verify(buffer, shape, key);
    MPI_Type_free(&type);
    free(buffer);
}

static void add_up(struct team team, uint64_t key)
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

static void exchange_blocks(struct team team, uint64_t key)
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

static void run_collectives(struct team team)
{
    static void (*const kinds[])(struct team, uint64_t) = {broadcast, add_up, exchange_blocks};
    for (int64_t left = random_below(MOST_COLLECTIVES >> random_below(4)); left >= 0; left--) {
        uint64_t key = random_next();
        kinds[random_below(3)](team, key);
        if (!random_below(8))
            EITHER_FORM(MPI_Barrier, MPI_Ibarrier, team.comm);
    }
}

/* Each rank's part of a window is a counter, and then a slot for each rank. */
struct board {
    MPI_Win window;
    unsigned char *memory, *own_memory;
    MPI_Aint starts[MOST_RANKS];
    bool locks;
};

static struct board open_board(struct team team, MPI_Aint size)
{
    struct board board = {.locks = random_below(2)};
    int64_t flavor = random_below(3);
    if (flavor == 0)
        MPI_Win_allocate(size, 1, MPI_INFO_NULL, team.comm, &board.memory, &board.window);
    else
        board.memory = board.own_memory = check_allocate((size_t)size);
    if (flavor == 1)
        MPI_Win_create(board.memory, size, 1, MPI_INFO_NULL, team.comm, &board.window);
    if (flavor == 2) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, team.comm, &board.window);
        MPI_Win_attach(board.window, board.memory, size);
        MPI_Get_address(board.memory, &board.starts[team.rank]);
        MPI_Allgather(MPI_IN_PLACE, 1, MPI_AINT, board.starts, 1, MPI_AINT, team.comm);
    }
    memset(board.memory, GAP, (size_t)size);
    memset(board.memory, 0, sizeof(int64_t));
    return board;
}

static void synchronise(struct team team, const struct board *board)
{
    if (board->locks)
        MPI_Barrier(team.comm);
    else
        MPI_Win_fence(0, board->window);
}

static void use_window(struct team team)
{
    static const int64_t one = 1;
    struct shape own = random_shape(150000), slot = perhaps_spread(own);
    uint64_t key = random_next();
    MPI_Aint first = sizeof(int64_t), span = (MPI_Aint)span_of(slot);
    struct board board = open_board(team, first + span * team.size);
    MPI_Datatype type = type_of(slot);
    int size = (int)span_of(own), other = (team.rank + 1) % team.size;
    unsigned char *out = blank(size * team.size), *in = blank(size * team.size);
    synchronise(team, &board);
    for (int to = 0; to < team.size; to++) {
        if (board.locks)
            MPI_Win_lock(to % 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, to, 0, board.window);
        MPI_Put(fill(out + to * size, own, key_for(key, team.rank, to)), size, MPI_BYTE, to,
                board.starts[to] + first + team.rank * span, 1, type, board.window);
        MPI_Accumulate(&one, 1, MPI_INT64_T, to, board.starts[to], 1, MPI_INT64_T, MPI_SUM,
                       board.window);
        if (board.locks)
            MPI_Win_unlock(to, board.window);
    }
    synchronise(team, &board);
    if (board.locks)
        MPI_Win_lock_all(0, board.window);
    for (int from = 0; from < team.size; from++) {
        MPI_Get(in + from * size, size, MPI_BYTE, other, board.starts[other] + first + from * span,
                1, type, board.window);
        verify(board.memory + first + from * span, slot, key_for(key, from, team.rank));
    }
    CHECK_EQUAL(*(int64_t *)board.memory, team.size);
    if (board.locks)
        MPI_Win_unlock_all(board.window);
    synchronise(team, &board);
    for (int from = 0; from < team.size; from++)
        verify(in + from * size, own, key_for(key, from, other));
    MPI_Win_free(&board.window);
    MPI_Type_free(&type);
    free(board.own_memory);
    free(out);
    free(in);
}
