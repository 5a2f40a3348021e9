/* Selects the collectives that run in the shared segment (coll/shm/segment.h), with no messages
 * and no plan. Forcing an algorithm keeps its collective out of the segment. */
#pragma once

#include "base/parameter.h"
#include "coll/algorithms/algorithms.h"
#include "coll/comm_state.h"
#include "coll/shm/reduce.h"

enum { NOT_SHARED = -1 };

static inline int64_t capacity_for_size(int64_t forced, int64_t size)
{
    return forced != ALGORITHM_AUTO || size == 0 ? NOT_SHARED : MIN(size, LARGE_CAPACITY);
}

static ALWAYS_INLINE int64_t capacity_for_reduction(int64_t forced, const struct collective *call,
                                                    int members)
{
    const struct datatype *type = call->receive.first.type;
    if (call->op->user.function || type->basic != type || !type->contiguous)
        return NOT_SHARED;
    int64_t size = span_bytes(call->receive.first);
    return capacity_for_size(forced, shm_reduction_is_short(size, members) ? size : LARGE_CAPACITY);
}

/* The capacity that a segment needs for the call, or NOT_SHARED. It is equal on all members, and at
 * most LARGE_CAPACITY, with which longer data goes through in pieces. */
static ALWAYS_INLINE int64_t coll_shm_capacity_needed(const struct collective *call, int members)
{
    switch (call->kind) {
    case COLL_BARRIER:
        return capacity_for_size(parameters.coll_barrier, 1);
    case COLL_BCAST:
        return capacity_for_size(parameters.coll_bcast, span_bytes(call->receive.first));
    case COLL_ALLGATHER:
        return capacity_for_size(parameters.coll_allgather, span_bytes(call->receive.first));
    case COLL_ALLTOALL:
        return capacity_for_size(parameters.coll_alltoall,
                                 members * span_bytes(call->receive.first));
    case COLL_REDUCE:
        return capacity_for_reduction(parameters.coll_reduce, call, members);
    case COLL_ALLREDUCE:
        return capacity_for_reduction(parameters.coll_allreduce, call, members);
    default:
        return NOT_SHARED;
    }
}

/* The communicator's segment, if it has one that is large enough. */
static inline struct coll_segment *coll_shm_segment(const struct comm *comm, int64_t capacity)
{
    struct coll_segment *segment = coll_state(comm) ? coll_state(comm)->segment : NULL;
    return segment && capacity != NOT_SHARED && capacity <= segment->capacity &&
                   !comm->closed_channels
               ? segment
               : NULL;
}

/* For calls that have been checked, with no nonblocking collective queued. */
int coll_shm_bcast(struct coll_segment *segment, const struct collective *call);
int coll_shm_alltoall_allgather(struct coll_segment *segment, const struct collective *call);

/* Barriers and short allreduces take tens of nanoseconds, so they have a fast path on which
 * their struct collective stays in registers. Only these have nonblocking forms in the segment.
 * Gives NULL for any other call, or for wrong arguments. */
static ALWAYS_INLINE struct coll_segment *coll_fast_path_segment(const struct collective *call,
                                                                 const struct comm *comm)
{
    if (call->kind != COLL_BARRIER && call->kind != COLL_ALLREDUCE)
        return NULL;
    struct coll_segment *segment =
        coll_shm_segment(comm, coll_shm_capacity_needed(call, comm->size));
    if (!segment || call->kind == COLL_BARRIER)
        return segment;
    if (call->send.first.address == call->receive.first.address && !parameters.coll_allow_aliasing)
        return NULL;
    bool is_short = shm_reduction_is_short(span_bytes(call->receive.first), comm->size);
    return is_short && op_check(call->op, call->receive.first.type) == 0 ? segment : NULL;
}

static ALWAYS_INLINE int coll_fast_path_run(struct coll_segment *segment,
                                            const struct collective *call)
{
    coll_segment_drain(segment);
    struct shm_reduction reduction = shm_reduction_of(call);
    return coll_segment_end_call(segment, shm_reduction_run_short(segment, &reduction));
}

static ALWAYS_INLINE int coll_fast_path_start(struct coll_segment *segment,
                                              const struct collective *call, struct comm *comm,
                                              struct request **request)
{
    struct shm_queued_reduction *queued = shm_reduction_allocate();
    if (UNLIKELY(!queued))
        return fail_no_memory("a collective");
    queued->reduction = shm_reduction_of(call); /* whose op and basic type are predefined */
    return shm_reduction_start(segment, queued, comm, request);
}
