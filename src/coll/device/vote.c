#include "coll/device/vote.h"

#include "accelerator/device.h"
#include "base/clock.h"
#include "coll/algorithms/algorithms.h"
#include "coll/plan_cache.h"
#include "coll/shm/host.h"

/* A member votes for the number of calls until the next vote, and the least wins. It aims at a
 * time, so that votes cost little however short the calls are. */
enum {
    USES_DEVICES = 0,
    FEWEST_CALLS = 32,
    MOST_CALLS = 16384,
    TIME_BETWEEN_VOTES = 2 * MILLISECOND,
};

static void set_next_vote(struct collective_state *state, uint32_t number, int calls)
{
    state->next_vote = (uint64_t)number + (uint64_t)calls;
    state->vote = (struct device_vote){.time = clock_now(), .result = calls};
}

void votes_start(struct collective_state *state, uint32_t number)
{
    const struct coll_shm *shm = state->shm;
    state->next_vote = NO_VOTE;
    if (shm && shm->may_have_devices && !shm->uses_devices)
        set_next_vote(state, number, FEWEST_CALLS);
}

void votes_stop_if_decided(struct collective_state *state)
{
    if (state->shm->uses_devices) {
        plan_cache_destroy(state);
        state->next_vote = NO_VOTE;
    }
}

static int own_vote(const struct device_vote *last)
{
    if (devices_are_in_use())
        return USES_DEVICES;
    int64_t calls = (int64_t)last->result * TIME_BETWEEN_VOTES / MAX(clock_now() - last->time, 1);
    return (int)MIN(MAX(calls, FEWEST_CALLS), MOST_CALLS);
}

bool vote_begin(struct schedule *schedule)
{
    struct collective_state *state = schedule->state;
    struct coll_shm *shm = state->shm;
    if (!vote_may_be_due(state, schedule->number) || shm->uses_devices)
        return false;
    struct datatype *type = datatype_predefined(WEFT_INT);
    struct team team = coll_shm_team(shm);
    state->vote.own = own_vote(&state->vote);
    plan_begin(&schedule->plan, op_predefined(WEFT_MIN));
    schedule->plan.shm = shm;
    plan_allreduce(&schedule->plan, &team, span_of(&state->vote.own, 1, type),
                   span_of(&state->vote.result, 1, type));
    return true;
}

/* After a failure the members may disagree, but then their collectives fail anyway. */
void vote_end(struct schedule *schedule)
{
    struct collective_state *state = schedule->state;
    int result = schedule->abandoned ? MOST_CALLS : state->vote.result;
    if (result == USES_DEVICES)
        state->shm->uses_devices = true;
    else
        set_next_vote(state, schedule->number, result);
}
