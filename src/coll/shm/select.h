/* The collectives that can run on a board (coll/shm/segment.h), with no messages and no plan. */
#pragma once

#include "base/parameter.h"
#include "coll/algorithms/algorithms.h"
#include "coll/shm/reduce.h"
#include "coll/state.h"

enum { NOT_SHARED = -1 };

static inline int64_t need_of_size(int64_t forced, int64_t size)
{
    return forced != ALGORITHM_AUTO || size == 0 ? NOT_SHARED : MIN(size, LARGE_CAPACITY);
}

static ALWAYS_INLINE int64_t need_of_reduction(int64_t forced, const struct collective *call,
                                               int members)
{
    const struct datatype *type = call->receive.first.type;
    if (call->op->user.function || type->basic != type || !type->contiguous)
        return NOT_SHARED;
    int64_t size = span_bytes(call->receive.first);
    return need_of_size(forced, reduction_is_short(size, members) ? size : LARGE_CAPACITY);
}

/* The capacity that a board needs for the call, or NOT_SHARED. It is equal on all members, and at
 * most LARGE_CAPACITY, with which longer data goes through in pieces. */
static ALWAYS_INLINE int64_t shared_need(const struct collective *call, int members)
{
    switch (call->kind) {
    case COLL_BARRIER:
        return need_of_size(parameters.coll_barrier, 1);
    case COLL_BCAST:
        return need_of_size(parameters.coll_bcast, span_bytes(call->receive.first));
    case COLL_ALLGATHER:
        return need_of_size(parameters.coll_allgather, span_bytes(call->receive.first));
    case COLL_ALLTOALL:
        return need_of_size(parameters.coll_alltoall, members * span_bytes(call->receive.first));
    case COLL_REDUCE:
        return need_of_reduction(parameters.coll_reduce, call, members);
    case COLL_ALLREDUCE:
        return need_of_reduction(parameters.coll_allreduce, call, members);
    default:
        return NOT_SHARED;
    }
}

/* The communicator's board, if it has one that is large enough. */
static inline struct board *shared_board(const struct comm *comm, int64_t need)
{
    struct board *board = coll_state(comm) ? coll_state(comm)->board : NULL;
    return board && need != NOT_SHARED && need <= board->capacity && !comm->closed_channels ? board
                                                                                            : NULL;
}

/* For calls that have been checked, on a drained board. */
int shared_bcast(struct board *board, const struct collective *call);
int shared_exchange(struct board *board, const struct collective *call);

/* Barriers and short allreduces take tens of nanoseconds, so they have a shortcut on which their
 * description never reaches memory. Only these run on a board in the background. Gives NULL for any
 * other call, or a wrong one. */
static ALWAYS_INLINE struct board *shortcut_board(const struct collective *call,
                                                  const struct comm *comm)
{
    if (call->kind != COLL_BARRIER && call->kind != COLL_ALLREDUCE)
        return NULL;
    struct board *board = shared_board(comm, shared_need(call, comm->size));
    if (!board || call->kind == COLL_BARRIER)
        return board;
    if (call->send.first.address == call->receive.first.address && !parameters.coll_allow_aliasing)
        return NULL;
    bool is_short = reduction_is_short(span_bytes(call->receive.first), comm->size);
    return is_short && op_check(call->op, call->receive.first.type) == 0 ? board : NULL;
}

static ALWAYS_INLINE int shortcut_run(struct board *board, const struct collective *call)
{
    board_drain(board);
    struct reduction reduction = reduction_of(call);
    return board_conclude(board, reduction_run_short(board, &reduction));
}

static ALWAYS_INLINE int shortcut_start(struct board *board, const struct collective *call,
                                        struct comm *comm, struct request **request)
{
    struct queued_reduction *queued = reduction_take_record();
    if (UNLIKELY(!queued))
        return fail_no_memory("a collective");
    queued->reduction = reduction_of(call); /* whose op and basic type are predefined */
    return reduction_start(board, queued, comm, request);
}
