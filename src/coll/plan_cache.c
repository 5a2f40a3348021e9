#include "coll/plan_cache.h"

#include <stdlib.h>

/* Most of it is scratch memory that is never touched. A plan beyond it moves so much data that
 * making it again costs little. */
enum { MOST_FOR_ONE = 512 * KIB, MOST_FOR_ALL = 2 * MIB };

static size_t memory_of(const struct schedule *schedule)
{
    return schedule->plan.steps.size + schedule->plan.starts.size + schedule->scratch.size +
           schedule->transfers.size + schedule->call.arrays.size;
}

static void evict(struct plan_cache *cache, size_t slot)
{
    struct schedule *schedule = cache->slots[slot];
    if (!schedule)
        return;
    cache->slots[slot] = NULL;
    cache->memory -= memory_of(schedule);
    schedule->is_cached = false;
    if (!schedule->in_use)
        schedule_destroy(schedule);
}

void plan_cache_offer(struct schedule *schedule, const struct collective *call, uintptr_t distance)
{
    struct collective_state *state = schedule->state;
    if (state->stage != COLL_STAGE_SETTLED || schedule->planning != PLANNED ||
        schedule->has_device_buffer ||
        (!state->cache && !(state->cache = calloc(1, sizeof *state->cache))) ||
        !saved_call_hold(&schedule->call, call, schedule->comm) ||
        memory_of(schedule) > MOST_FOR_ONE)
        return;
    struct plan_cache *cache = state->cache;
    size_t slot = plan_cache_slot(call);
    evict(cache, slot);
    for (size_t other = slot + 1; cache->memory + memory_of(schedule) > MOST_FOR_ALL; other++)
        evict(cache, other % PLAN_CACHE_SLOTS);
    cache->slots[slot] = schedule;
    cache->memory += memory_of(schedule);
    schedule->is_cached = true;
    schedule->alias_distance = call->receive.first.address - call->send.first.address - distance;
}

void plan_cache_destroy(struct collective_state *state)
{
    for (size_t slot = 0; state->cache && slot < PLAN_CACHE_SLOTS; slot++)
        evict(state->cache, slot);
    free(state->cache);
    state->cache = NULL;
}
