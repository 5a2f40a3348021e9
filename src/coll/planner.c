#include "coll/planner.h"

#include "base/parameter.h"
#include "coll/algorithms/algorithms.h"
#include "coll/coll.h"
#include "coll/device/plan.h"
#include "coll/device/vote.h"
#include "coll/shm/algorithms.h"
#include "coll/shm/setup.h"
#include "coll/short_bcast.h"

enum { RANKS_PER_WAIT = 8, BYTES_PER_CALL = 128 * KIB };

void planner_add_steps(struct schedule *schedule, const struct collective *call)
{
    const struct comm *comm = schedule->comm;
    struct plan *plan = &schedule->plan;
    struct team team = team_of_all(comm->rank, comm->size);
    team.host_map = schedule->state->host_map;
    team.local = comm->inter;
    team.selector = &schedule->state->selector;
    team.selector->any_order = schedule->any_order;
    if (comm->inter) {
        struct team remote = team_of_all(0, comm->remote_size);
        plan_intercomm(plan, &team, &remote, call);
    } else if (call->kind == COLL_NEIGHBOR) {
        plan_neighbors(plan, comm->topology, call);
    } else if (!plan_shared(plan, &team, call)) {
        plan_intracomm(plan, &team, call);
    }
    plan_allow_short_bcast(plan);
}

static bool goes_by_messages(const struct collective *call, const struct coll_shm *shm)
{
    return !shm || is_forced_to_messages(call->kind) ||
           (UNLIKELY(shm->uses_devices) && collective_may_be_long(call));
}

static int plan_call(struct schedule *schedule, const struct collective *call, struct coll_shm *shm)
{
    struct plan *plan = &schedule->plan;
    plan_begin(plan, call->op);
    plan->shm = goes_by_messages(call, shm) ? NULL : shm;
    plan->bcast_room = short_bcast_room(call);
    schedule->planning = PLANNED;
    schedule->state->selector.on_devices =
        shm && shm->uses_devices && shm->size == schedule->comm->size;
    if (UNLIKELY(collective_has_device_buffer(call)))
        return device_plan(schedule, call);
    planner_add_steps(schedule, call);
    return schedule_reserve_memory(schedule);
}

/* A segment connects every pair of its members, so a larger one takes longer to pay off. */
static int64_t calls_before_setup(const struct comm *comm)
{
    int members = MIN(coll_shm_members(comm), GROUP_LIMIT);
    return parameters.coll_shared_after * ((members + RANKS_PER_WAIT - 1) / RANKS_PER_WAIT);
}

/* A long call counts as several, if all ranks know its length. */
static int64_t weight_of(const struct collective *call)
{
    bool is_known = call->kind == COLL_BCAST || call->kind == COLL_ALLGATHER ||
                    call->kind == COLL_ALLTOALL || call->kind == COLL_ALLREDUCE;
    return 1 + (is_known ? span_bytes(call->receive.first) / BYTES_PER_CALL : 0);
}

static bool may_share(const struct comm *comm)
{
    return coll_shm_members(comm) > 1 && parameters.coll_shared_limit > 0;
}

/* Leaves the schedule with an empty plan, at whose end planner_continue takes over. */
static void postpone(struct schedule *schedule, enum planning_stage stage)
{
    plan_begin(&schedule->plan, NULL);
    schedule->planning = stage;
}

static int begin_setup(struct schedule *schedule, int64_t limit)
{
    schedule->own_shm = coll_shm_begin(schedule->comm, limit);
    if (!schedule->own_shm)
        return fail_no_memory("the shared memory of collectives");
    postpone(schedule, SETS_UP_SHM);
    return 0;
}

static bool may_vote(const struct schedule *schedule)
{
    struct collective_state *state = schedule->state;
    if (LIKELY(state->stage != COLL_STAGE_SETTLED || !vote_may_be_due(state, schedule->number)))
        return false;
    votes_stop_if_decided(state);
    return vote_may_be_due(state, schedule->number);
}

static void settle(struct schedule *schedule, struct coll_shm *shm)
{
    schedule->state->stage = COLL_STAGE_SETTLED;
    schedule->state->shm = shm;
    votes_start(schedule->state, schedule->number);
}

int planner_begin(struct schedule *schedule, const struct collective *call,
                  enum collective_form form)
{
    struct collective_state *state = schedule->state;
    const struct comm *comm = schedule->comm;
    schedule->any_order = parameters.coll_any_order || comm->assertions >> HINT_ANY_ORDER & 1;
    bool is_due = form != FORM_PERSISTENT && state->stage == COLL_STAGE_NEW && !comm->inter &&
                  (state->early_calls += weight_of(call)) > calls_before_setup(comm);
    schedule->number = state->count - 1;
    bool awaits_turn = state->stage == COLL_STAGE_SETTING_UP || may_vote(schedule);
    if ((form != FORM_BLOCKING || is_due || awaits_turn) &&
        !saved_call_hold(&schedule->call, call, comm))
        return fail_no_memory("a collective's arguments");
    if (form == FORM_PERSISTENT)
        return plan_call(schedule, call, NULL);
    if (is_due && may_share(comm)) {
        TRY(begin_setup(schedule, parameters.coll_shared_limit));
        state->stage = COLL_STAGE_SETTING_UP;
        return 0;
    }
    if (is_due)
        settle(schedule, NULL);
    if (!awaits_turn)
        return plan_call(schedule, call, state->shm);
    postpone(schedule, AWAITS_SHM);
    return 0;
}

/* Half of the limit is kept for communicators. */
int planner_restart(struct schedule *schedule)
{
    if (schedule->plan.failed)
        postpone(schedule, AWAITS_SHM);
    if (schedule->starts > calls_before_setup(schedule->comm))
        return 0;
    const struct collective *call = &schedule->call.arguments;
    if (!may_share(schedule->comm) || is_forced_to_messages(call->kind)) {
        schedule->starts = INT64_MAX;
        return 0;
    }
    schedule->starts += weight_of(call);
    if (schedule->starts <= calls_before_setup(schedule->comm))
        return 0;
    TRY(begin_setup(schedule, parameters.coll_shared_limit / 2));
    list_append(&schedule->state->persistent, &schedule->link);
    return 0;
}

static void end_setup(struct schedule *schedule)
{
    if (!schedule->is_persistent) {
        settle(schedule, schedule->own_shm);
        schedule->own_shm = NULL;
    } else if (!schedule->own_shm) {
        list_remove(&schedule->link);
    }
}

int planner_continue(struct schedule *schedule)
{
    if (schedule->planning == SETS_UP_SHM) {
        plan_begin(&schedule->plan, NULL);
        if (coll_shm_continue(&schedule->own_shm, schedule->comm, &schedule->plan,
                              schedule->error != 0))
            return schedule_reserve_memory(schedule);
        end_setup(schedule);
    } else if (schedule->planning == VOTES) {
        vote_end(schedule);
    } else if (!schedule->is_persistent && vote_begin(schedule)) {
        schedule->planning = VOTES;
        return schedule_reserve_memory(schedule);
    }
    return plan_call(schedule, &schedule->call.arguments,
                     schedule->is_persistent ? schedule->own_shm : schedule->state->shm);
}

void planner_discard(struct schedule *schedule)
{
    coll_shm_leave(schedule->own_shm, schedule->comm);
    schedule->own_shm = NULL;
    end_setup(schedule);
}
