#include "coll/schedule.h"

#include "accelerator/copy.h"
#include "accelerator/reduce.h"
#include "base/copy.h"
#include "base/error.h"
#include "coll/describe_wait.h"
#include "coll/device/plan.h"
#include "coll/mismatch/digest.h"
#include "coll/planner.h"
#include "coll/shm/oversubscribed.h"
#include "coll/shm/setup.h"
#include "coll/shm/transfers.h"
#include "coll/short_bcast.h"
#include "coll/slot.h"
#include "p2p/comm_failure.h"
#include "p2p/p2p.h"
#include "p2p/wait_reason.h"

#include <assert.h>

/* An idle schedule keeps this much of each kind of memory, so short collectives allocate none. */
enum { KEPT_MEMORY = 64 * KIB };

struct schedule_transfer {
    struct request request;
    const struct plan_step *step;
    struct device_completion completion; /* of a device's step */
};

struct schedule *schedule_create(struct comm *comm)
{
    struct collective_state *state = coll_state(comm);
    struct schedule *schedule = pool_take(state->schedules);
    if (!schedule)
        return NULL;
    schedule->comm = comm;
    schedule->state = state;
    schedule->bases[SPAN_SEND] = schedule->bases[SPAN_RECEIVE] = 0;
    schedule->is_cached = schedule->is_persistent = false;
    schedule->in_use = true;
    schedule->starts = schedule->starts_without_looks = 0;
    return schedule;
}

void schedule_destroy(struct schedule *schedule)
{
    if (schedule->own_shm)
        planner_discard(schedule);
    if (UNLIKELY(schedule->has_device_buffer))
        device_plan_release(schedule);
    saved_call_release(&schedule->call, KEPT_MEMORY);
    plan_trim(&schedule->plan, KEPT_MEMORY);
    reusable_buffer_trim(&schedule->scratch, KEPT_MEMORY);
    reusable_buffer_trim(&schedule->transfers, KEPT_MEMORY);
    pool_give(schedule->state->schedules, schedule);
}

int schedule_reserve_memory(struct schedule *schedule)
{
    struct plan *plan = &schedule->plan;
    size_t messages = plan->has_messages * plan->most_transfers * sizeof(struct schedule_transfer);
    size_t shared = plan->has_shared_steps * plan->most_transfers * sizeof(struct shm_transfer);
    plan->failed = plan->failed ||
                   !reusable_buffer_reserve(&schedule->scratch, plan->scratch_size, 0) ||
                   !reusable_buffer_reserve(&schedule->transfers, messages + shared, 0);
    if (plan->failed)
        return fail_no_memory("a collective's working space");
    schedule->bases[SPAN_SCRATCH] = (uintptr_t)schedule->scratch.memory;
    schedule->shared = (struct shm_transfer *)((uintptr_t)schedule->transfers.memory + messages);
    return 0;
}

static struct schedule_transfer *slot_at(const struct schedule *schedule, int index)
{
    return (struct schedule_transfer *)schedule->transfers.memory + index;
}

/* After a size mismatch the schedule goes on, so that other ranks are not left waiting. */
void schedule_record_error(struct schedule *schedule, int error)
{
    digests_disable();
    if (!schedule->error)
        schedule->error = error;
    if (error_class(error) != WEFT_ERR_TRUNCATE && error_class(error) != WEFT_ERR_NOT_SAME)
        schedule->abandoned = true;
}

int schedule_size_error(const struct plan_step *step, bool longer)
{
    return fail(longer ? WEFT_ERR_TRUNCATE : WEFT_ERR_NOT_SAME,
                "rank %d sent %s than the %lld bytes that this rank's arguments call for; in a "
                "collective, counts and types must describe the same data on both sides",
                step->peer, longer ? "more" : "fewer", (long long)span_bytes(step->to));
}

static int transfer_error(struct plan *plan, const struct schedule_transfer *slot)
{
    const struct plan_step *step = slot->step;
    const struct status *status = &slot->request.status;
    if (error_class(status->error) == WEFT_ERR_TRUNCATE)
        return schedule_size_error(step, true);
    if (!status->error && step->kind == STEP_RECEIVE && status->bytes < span_bytes(step->to) &&
        !plan_accept_short(plan, step, status->bytes))
        return schedule_size_error(step, false);
    return status->error;
}

/* Whether the messages of the steps from this one on have ended. */
static bool messages_have_ended(const struct schedule *schedule, int first_step)
{
    if (schedule->unfinished == 0 || first_step == 0)
        return schedule->unfinished == 0;
    const struct plan_step *first = plan_step_at(&schedule->plan, first_step);
    for (int index = schedule->started - 1; index >= 0 && slot_at(schedule, index)->step >= first;
         index--)
        if (!slot_at(schedule, index)->request.complete)
            return false;
    return true;
}

static ALWAYS_INLINE bool wait_is_over(const struct schedule *schedule, int first_step)
{
    int open = schedule->shared_count;
    return (open == 0 ||
            schedule->shared[open - 1].step < plan_step_at(&schedule->plan, first_step)) &&
           messages_have_ended(schedule, first_step);
}

bool schedule_can_resume(void *argument)
{
    const struct schedule *schedule = argument;
    if (UNLIKELY(schedule->abandoned))
        return !schedule->cancelled || schedule->unfinished == 0;
    return wait_is_over(schedule,
                        plan_step_at(&schedule->plan, schedule->next_step)->first_awaited) ||
           (schedule->shared_count > 0 && shm_transfers_can_advance(schedule));
}

static void resume_if_ready(struct schedule *schedule)
{
    if (schedule->parked && schedule_can_resume(schedule)) {
        schedule->parked = false;
        progress_defer(&schedule->task);
    }
}

void schedule_abandon(struct schedule *schedule, int error)
{
    schedule_record_error(schedule, error);
    schedule->abandoned = true;
    resume_if_ready(schedule);
}

static void transfer_ended(struct request *request)
{
    struct schedule *schedule = request->state;
    int error =
        transfer_error(&schedule->plan, CONTAINER_OF(request, struct schedule_transfer, request));
    if (UNLIKELY(error))
        schedule_record_error(schedule, error);
    assert(schedule->unfinished > 0);
    schedule->unfinished--;
    resume_if_ready(schedule);
}

static struct schedule_transfer *open_slot(struct schedule *schedule, const struct plan_step *step)
{
    assert(schedule->started < schedule->plan.most_transfers);
    struct schedule_transfer *slot = slot_at(schedule, schedule->started++);
    struct request *request = &slot->request;
    slot->step = step;
    request_prepare(request);
    request->on_complete = transfer_ended;
    request->state = schedule;
    schedule->unfinished++;
    return slot;
}

static int start_transfer(struct schedule *schedule, const struct plan_step *step)
{
    struct request *request = &open_slot(schedule, step)->request;
    struct comm *comm = step->local ? schedule->comm->local : schedule->comm;
    int tag = step->local ? schedule->local_tag : schedule->signature.tag;
    struct span data = step->kind == STEP_SEND ? step->from : step->to;
    void *buffer = schedule_address(schedule, data);
    int error = step->kind == STEP_SEND
                    ? p2p_start_send(buffer, data.count, data.type, step->peer, tag, comm,
                                     CHANNEL_COLLECTIVE, 0, request)
                    : p2p_start_receive(buffer, data.count, data.type, step->peer, tag, comm,
                                        CHANNEL_COLLECTIVE, request);
    if (UNLIKELY(error)) {
        schedule->started--;
        schedule->unfinished--;
    }
    (step->kind == STEP_SEND ? digest_add_sent : digest_add_received)(
        group_process(comm->remote_group, step->peer),
        digest_mix((step->local ? schedule->local_hash : schedule->hash) ^ (uint32_t)tag));
    return error;
}

static int copy(const struct schedule *schedule, const struct plan_step *step)
{
    int64_t size = span_bytes(step->from), room = span_bytes(step->to);
    datatype_copy(step->from.type, schedule_address(schedule, step->from), step->to.type,
                  schedule_address(schedule, step->to), 0, MIN(size, room));
    return size > room ? collective_own_block_error(size, room) : 0;
}

static ALWAYS_INLINE int reduce(const struct schedule *schedule, const struct plan_step *step)
{
    const void *left = schedule_address(schedule, step->from);
    const void *right = schedule_address(schedule, step->right);
    void *result = schedule_address(schedule, step->to);
    if (!step->kernel)
        return op_apply(schedule->plan.op, step->to.type, left, right, result, step->to.count);
    step->kernel(left, right, result, (size_t)span_bytes(step->to));
    return 0;
}

static void strided_copy(const struct schedule *schedule, const struct plan_step *step)
{
    const char *from = schedule_address(schedule, step->from);
    char *to = schedule_address(schedule, step->to);
    const struct strided_copy *pattern = &step->strided_copy;
    for (int64_t run = 0; run < pattern->runs; run++)
        copy_bytes(to + run * pattern->to_stride, from + run * pattern->from_stride,
                   step->from.count);
}

static void fill_slot(const struct schedule *schedule, const struct plan_step *step)
{
    int64_t length = step->from.type ? span_bytes(step->from) : -1;
    void *block = slot_begin(schedule_address(schedule, step->to), length);
    if (length > 0)
        datatype_pack(step->from.type, schedule_address(schedule, step->from), 0, block, length);
}

static int take_slot(struct schedule *schedule, const struct plan_step *step)
{
    const uint8_t *slot = schedule_address(schedule, step->from);
    int64_t length = slot_length(slot), room = span_bytes(step->to);
    if (length < 0)
        return start_transfer(schedule, step);
    if (MIN(length, room) > 0)
        datatype_unpack(step->to.type, schedule_address(schedule, step->to), 0, slot_block(slot),
                        MIN(length, room));
    return length > room ? schedule_size_error(step, true) : 0;
}

static void device_step_ended(struct device_completion *completion, int error)
{
    request_complete(&CONTAINER_OF(completion, struct schedule_transfer, completion)->request,
                     error);
}

static COLD int start_device_step(struct schedule *schedule, const struct plan_step *step)
{
    struct device_completion *completion = &open_slot(schedule, step)->completion;
    void *from = schedule_address(schedule, step->from), *to = schedule_address(schedule, step->to);
    int64_t size = span_bytes(step->from), room = span_bytes(step->to);
    vci_upgrade();
    completion->done = device_step_ended;
    if (step->kind == STEP_DEVICE_REDUCE) {
        device_reduce(schedule->plan.op, step->to.type, from,
                      schedule_address(schedule, step->right), to, room, completion);
        return 0;
    }
    if (schedule->plan.staged_bytes)
        *schedule->plan.staged_bytes += (uint64_t)size;
    device_copy((struct typed_data){step->from.type, from, 0},
                (struct typed_data){step->to.type, to, 0}, MIN(size, room), completion);
    return size > room ? collective_own_block_error(size, room) : 0;
}

static NOINLINE int run_other_step(struct schedule *schedule, const struct plan_step *step)
{
    if (UNLIKELY(step->kind >= STEP_DEVICE_COPY))
        return start_device_step(schedule, step);
    if (step->kind == STEP_STRIDED_COPY)
        strided_copy(schedule, step);
    else if (step->kind == STEP_FILL_SLOT)
        fill_slot(schedule, step);
    else
        return (step->kind == STEP_TAKE_SLOT ? take_slot : start_transfer)(schedule, step);
    return 0;
}

static ALWAYS_INLINE int run_step(struct schedule *schedule, const struct plan_step *step)
{
    if (step->kind == STEP_SHARED_SEND)
        shm_transfers_start_send(schedule, step);
    else if (step->kind == STEP_SHARED_RECEIVE)
        shm_transfers_start_receive(schedule, step);
    else if (step->kind == STEP_REDUCE)
        return reduce(schedule, step);
    else if (step->kind == STEP_RELEASE)
        shm_transfers_release(schedule);
    else
        return step->kind == STEP_COPY ? copy(schedule, step) : run_other_step(schedule, step);
    return 0;
}

/* Moves what is open in shared memory for as long as it can, and returns whether the wait is over.
 */
static ALWAYS_INLINE bool try_wait(struct schedule *schedule, int first_step)
{
    if (LIKELY((schedule->shared_count | schedule->started) == 0))
        return true;
    while (!wait_is_over(schedule, first_step))
        if (schedule->shared_count == 0 || !shm_transfers_advance(schedule) || schedule->abandoned)
            return false;
    const struct plan_step *first = plan_step_at(&schedule->plan, first_step);
    while (schedule->started > 0 && slot_at(schedule, schedule->started - 1)->step >= first)
        schedule->started--;
    return true;
}

/* A transfer that cannot be cancelled still ends, so failing to is no further error. */
static void cancel_transfers(struct schedule *schedule)
{
    schedule->cancelled = true;
    shm_transfers_cancel(schedule);
    for (int index = 0; index < schedule->started; index++) {
        struct schedule_transfer *slot = slot_at(schedule, index);
        if (slot->request.complete || slot->step->kind >= STEP_DEVICE_COPY)
            continue;
        if (slot->step->kind == STEP_SEND)
            (void)p2p_cancel_send(&slot->request);
        else
            (void)p2p_cancel_receive(&slot->request);
    }
}

static ALWAYS_INLINE bool run_plan(struct schedule *schedule)
{
    const struct plan_step *step = plan_step_at(&schedule->plan, schedule->next_step);
    for (int left = schedule->plan.step_count - schedule->next_step;
         left > 0 && !schedule->abandoned; left--, step++) {
        int error = 0;
        if (step->kind != STEP_WAIT) {
            error = run_step(schedule, step);
        } else if (!try_wait(schedule, step->first_awaited) && !schedule->abandoned) {
            schedule->next_step = schedule->plan.step_count - left;
            return false;
        }
        if (UNLIKELY(error))
            schedule_record_error(schedule, error);
    }
    if (UNLIKELY(schedule->abandoned) && !schedule->cancelled)
        cancel_transfers(schedule);
    return schedule->unfinished == 0;
}

/* For a schedule whose plan is not yet that of its call. */
static COLD bool advance_unplanned(struct schedule *schedule)
{
    for (bool is_last = false; !is_last;) {
        is_last = schedule->planning == PLANNED;
        if (!run_plan(schedule))
            return false;
        schedule->next_step = schedule->started = 0;
        int error = is_last ? 0 : planner_continue(schedule);
        if (error)
            schedule_record_error(schedule, error);
    }
    return true;
}

bool schedule_advance(struct schedule *schedule)
{
    return LIKELY(schedule->planning == PLANNED) ? run_plan(schedule) : advance_unplanned(schedule);
}

void schedule_rewind(struct schedule *schedule)
{
    assert(schedule->unfinished == 0);
    schedule->next_step = schedule->started = 0;
    schedule->error = channel_error(schedule->comm, CHANNEL_COLLECTIVE);
    schedule->abandoned = schedule->error != 0;
    schedule->cancelled = false;
    if (UNLIKELY(schedule->plan.is_shortened))
        plan_set_bcast_length(&schedule->plan, schedule->plan.bcast_room);
}

static bool admits_latest(const struct comm *comm)
{
    return tag_window_admits(&coll_state(comm)->tag_window, coll_state(comm)->count - 1);
}

static bool tags_are_free(void *argument)
{
    const struct comm *comm = ((struct schedule *)argument)->comm;
    return admits_latest(comm) && (!comm->inter || admits_latest(comm->local));
}

static void describe_tag_wait(void *argument, struct wait_reason *reason)
{
    (void)argument;
    wait_reason_add(reason, 0, "a much earlier nonblocking collective on this communicator to end");
}

static NOINLINE void wait_for_end(struct schedule *schedule)
{
    do
        if (LIKELY(!schedule->plan.waits_for_all || !schedule->plan.shm->oversubscribed) ||
            !shm_wait_oversubscribed(schedule))
            progress_wait(schedule_can_resume, describe_schedule_wait, schedule);
    while (!schedule_advance(schedule));
}

int schedule_run(struct schedule *schedule)
{
    struct collective_state *state = schedule->state;
    if (schedule_needs_tags(schedule) && UNLIKELY(!tags_are_free(schedule)))
        progress_wait(tags_are_free, describe_tag_wait, schedule);
    schedule_rewind(schedule);
    schedule->looks = schedule_may_spin() ? BLOCKING_LOOKS : 0;
    state->blocking = schedule;
    if (!(LIKELY(schedule->planning == PLANNED) ? run_plan(schedule) : advance_unplanned(schedule)))
        wait_for_end(schedule);
    state->blocking = NULL;
    int error = schedule->error;
    schedule_put_away(schedule);
    return error;
}
