/* A communicator's cache of schedules, by the shape of their call: all its arguments but the two
 * addresses. A call that finds its shape needs no checks and no planning. */
#pragma once

#include "coll/device/plan.h"
#include "coll/device/vote.h"
#include "coll/schedule.h"
#include "coll/span.h"

enum { PLAN_CACHE_BITS = 5, PLAN_CACHE_SLOTS = 1 << PLAN_CACHE_BITS };

struct plan_cache {
    struct schedule *slots[PLAN_CACHE_SLOTS];
    size_t memory; /* that they hold */
};

/* Keeps a schedule that has just been planned, if it is worth that. `distance` is from the place
 * where the rank sends its own block to the place where it receives it. */
void plan_cache_offer(struct schedule *schedule, const struct collective *call, uintptr_t distance);

/* Forgets all plans, such as when something that selects algorithms has changed. */
void plan_cache_destroy(struct collective_state *state);

/* Successive roots get successive slots. */
static ALWAYS_INLINE size_t plan_cache_slot(const struct collective *call)
{
    uint64_t shape = (uint64_t)call->receive.first.count + 3 * (uint64_t)call->send.first.count +
                     (uintptr_t)call->receive.first.type * 5 + (uintptr_t)call->op * 9 +
                     ((uint64_t)call->kind << 24);
    return ((shape * UINT64_C(0x9e3779b97f4a7c15) >> (64 - PLAN_CACHE_BITS)) + (size_t)call->root) %
           PLAN_CACHE_SLOTS;
}

static ALWAYS_INLINE bool blocks_have_shape(const struct span_blocks *blocks,
                                            const struct span_blocks *kept, int count)
{
    if (blocks->first.count != kept->first.count || blocks->first.type != kept->first.type ||
        blocks->repeated != kept->repeated || !blocks->counts != !kept->counts ||
        span_is_in_place(blocks->first) != span_is_in_place(kept->first))
        return false;
    for (int index = 0; blocks->counts && index < count; index++)
        if (blocks->counts[index] != kept->counts[index] ||
            (blocks->displacements && blocks->displacements[index] != kept->displacements[index]) ||
            (blocks->types && blocks->types[index] != kept->types[index]))
            return false;
    return true;
}

/* NULL, or a schedule that is ready to run on the call's buffers. It is inlined so that the call
 * stays in registers. */
static ALWAYS_INLINE struct schedule *plan_cache_find(const struct comm *comm,
                                                      const struct collective *call)
{
    const struct collective_state *state = coll_state(comm);
    struct schedule *schedule =
        LIKELY(state && state->cache) ? state->cache->slots[plan_cache_slot(call)] : NULL;
    if (UNLIKELY(!schedule || schedule->in_use || vote_may_be_due(state, state->count)))
        return NULL;
    const struct collective *kept = &schedule->call.arguments;
    if (call->kind != kept->kind)
        return NULL;
    if (call->kind != COLL_BARRIER) {
        uintptr_t from = call->send.first.address, to = call->receive.first.address;
        uintptr_t kept_from = kept->send.first.address, kept_to = kept->receive.first.address;
        if (collective_has_device_buffer(call) || call->root != kept->root ||
            call->op != kept->op || to - from == schedule->alias_distance ||
            (to == from) != (kept_to == kept_from) ||
            !blocks_have_shape(&call->send, &kept->send, schedule->call.send_blocks) ||
            !blocks_have_shape(&call->receive, &kept->receive, schedule->call.receive_blocks))
            return NULL;
        schedule->bases[SPAN_SEND] = from - kept_from;
        schedule->bases[SPAN_RECEIVE] = to - kept_to;
    }
    schedule->in_use = true;
    return schedule;
}
