#include "coll/schedule.h"

#include "base/copy.h"
#include "base/error.h"
#include "coll/collective.h"
#include "coll/comm_state.h"
#include "coll/mismatch/digest.h"
#include "p2p/comm_failure.h"
#include "p2p/p2p.h"
#include "p2p/wait_reason.h"
#include "progress/progress_thread.h"

#include <assert.h>

/* An idle schedule keeps this much of each kind of memory, so short collectives allocate none. */
enum { KEPT_MEMORY = 64 * KIB };

struct schedule_transfer {
    struct request request;
    const struct plan_step *step;
};

static struct pool pool = {.item_size = sizeof(struct schedule),
                           .link_offset = offsetof(struct schedule, pool_link),
                           .initial = 4,
                           .increment = 16};

struct schedule *schedule_create(struct comm *comm, struct op *op)
{
    struct schedule *schedule = pool_take(&pool);
    if (!schedule)
        return NULL;
    plan_begin(&schedule->plan, op);
    schedule->comm = comm;
    return schedule;
}

static void destroy(struct schedule *schedule)
{
    plan_trim(&schedule->plan, KEPT_MEMORY);
    reusable_buffer_trim(&schedule->scratch, KEPT_MEMORY);
    reusable_buffer_trim(&schedule->transfers, KEPT_MEMORY);
    pool_give(&pool, schedule);
}

/* Destroys the schedule if it cannot. */
static int reserve_memory(struct schedule *schedule)
{
    const struct plan *plan = &schedule->plan;
    size_t slots = plan->most_transfers * sizeof(struct schedule_transfer);
    if (!plan->failed && reusable_buffer_reserve(&schedule->scratch, plan->scratch_size, 0) &&
        reusable_buffer_reserve(&schedule->transfers, slots, 0))
        return 0;
    destroy(schedule);
    return fail_no_memory("a collective's working space");
}

static void *address_of(const struct schedule *schedule, struct span span)
{
    return (void *)(span.address + (span.scratch ? (uintptr_t)schedule->scratch.memory : 0));
}

static struct schedule_transfer *slot_at(const struct schedule *schedule, int index)
{
    return (struct schedule_transfer *)schedule->transfers.memory + index;
}

/* After a size mismatch the schedule goes on, so that other ranks are not left waiting. */
static void record_error(struct schedule *schedule, int error)
{
    digests_disable();
    if (!schedule->error)
        schedule->error = error;
    if (error_class(error) != WEFT_ERR_TRUNCATE && error_class(error) != WEFT_ERR_NOT_SAME)
        schedule->abandoned = true;
}

static int size_error(const struct plan_step *step, bool longer)
{
    return fail(longer ? WEFT_ERR_TRUNCATE : WEFT_ERR_NOT_SAME,
                "rank %d sent %s than the %lld bytes that this rank's arguments call for; in a "
                "collective, counts and types must describe the same data on both sides",
                step->peer, longer ? "more" : "fewer", (long long)span_bytes(step->to));
}

static int transfer_error(const struct schedule_transfer *slot)
{
    const struct plan_step *step = slot->step;
    const struct status *status = &slot->request.status;
    if (error_class(status->error) == WEFT_ERR_TRUNCATE)
        return size_error(step, true);
    if (!status->error && step->kind == STEP_RECEIVE && !step->may_be_short &&
        status->bytes < span_bytes(step->to))
        return size_error(step, false);
    return status->error;
}

static bool can_resume(void *argument)
{
    const struct schedule *schedule = argument;
    return schedule->unfinished == 0 || (schedule->abandoned && !schedule->cancelled);
}

static void resume_if_ready(struct schedule *schedule)
{
    if (schedule->parked && can_resume(schedule)) {
        schedule->parked = false;
        progress_defer(&schedule->task);
    }
}

void schedule_abandon(struct request *transfer, int error)
{
    struct schedule *schedule = transfer->state;
    record_error(schedule, error);
    schedule->abandoned = true;
    resume_if_ready(schedule);
}

static void transfer_ended(struct request *request)
{
    struct schedule *schedule = request->state;
    int error = transfer_error(CONTAINER_OF(request, struct schedule_transfer, request));
    if (UNLIKELY(error))
        record_error(schedule, error);
    assert(schedule->unfinished > 0);
    schedule->unfinished--;
    resume_if_ready(schedule);
}

static int start_transfer(struct schedule *schedule, const struct plan_step *step)
{
    assert(schedule->started < schedule->plan.most_transfers);
    struct schedule_transfer *slot = slot_at(schedule, schedule->started++);
    struct request *request = &slot->request;
    slot->step = step;
    request_prepare(request);
    request->on_complete = transfer_ended;
    request->state = schedule;
    schedule->unfinished++;

    struct comm *comm = step->local ? schedule->comm->local : schedule->comm;
    int tag = step->local ? schedule->local_tag : schedule->tag;
    struct span data = step->kind == STEP_SEND ? step->from : step->to;
    void *buffer = address_of(schedule, data);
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
        step->local ? schedule->local_hash : schedule->hash);
    return error;
}

static int copy(const struct schedule *schedule, const struct plan_step *step)
{
    int64_t size = span_bytes(step->from), room = span_bytes(step->to);
    datatype_copy(step->from.type, address_of(schedule, step->from), step->to.type,
                  address_of(schedule, step->to), 0, MIN(size, room));
    return size > room ? collective_own_block_error(size, room) : 0;
}

static void strided_copy(const struct schedule *schedule, const struct plan_step *step)
{
    const char *from = address_of(schedule, step->from);
    char *to = address_of(schedule, step->to);
    const struct strided_copy *pattern = &step->strided_copy;
    for (int64_t run = 0; run < pattern->runs; run++)
        copy_bytes(to + run * pattern->to_stride, from + run * pattern->from_stride,
                   step->from.count);
}

static int run_step(struct schedule *schedule, const struct plan_step *step)
{
    switch (step->kind) {
    case STEP_WAIT:
        schedule->started = 0;
        return 0;
    case STEP_COPY:
        return copy(schedule, step);
    case STEP_STRIDED_COPY:
        strided_copy(schedule, step);
        return 0;
    case STEP_REDUCE:
        return op_apply(schedule->plan.op, step->to.type, address_of(schedule, step->from),
                        address_of(schedule, step->right), address_of(schedule, step->to),
                        step->to.count);
    default:
        return start_transfer(schedule, step);
    }
}

/* A transfer that cannot be cancelled still ends, so failing to is no further error. */
static void cancel_transfers(struct schedule *schedule)
{
    schedule->cancelled = true;
    for (int index = 0; index < schedule->started; index++) {
        struct schedule_transfer *slot = slot_at(schedule, index);
        if (slot->request.complete)
            continue;
        if (slot->step->kind == STEP_SEND)
            (void)p2p_cancel_send(&slot->request);
        else
            (void)p2p_cancel_receive(&slot->request);
    }
}

/* Runs steps until it has to wait, and returns whether the schedule has ended. */
static bool advance(struct schedule *schedule)
{
    while (schedule->next_step < schedule->plan.step_count && !schedule->abandoned) {
        const struct plan_step *step = plan_step_at(&schedule->plan, schedule->next_step);
        if (step->kind == STEP_WAIT && schedule->unfinished > 0)
            return false;
        schedule->next_step++;
        int error = run_step(schedule, step);
        if (UNLIKELY(error))
            record_error(schedule, error);
    }
    if (UNLIKELY(schedule->abandoned) && !schedule->cancelled)
        cancel_transfers(schedule);
    return schedule->unfinished == 0;
}

static void rewind_steps(struct schedule *schedule)
{
    assert(schedule->unfinished == 0);
    schedule->next_step = schedule->started = 0;
    schedule->error = channel_error(schedule->comm, CHANNEL_COLLECTIVE);
    schedule->abandoned = schedule->error != 0;
    schedule->cancelled = false;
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

int schedule_run(struct schedule *schedule)
{
    TRY(reserve_memory(schedule));
    if (UNLIKELY(!tags_are_free(schedule)))
        progress_wait(tags_are_free, describe_tag_wait, schedule);
    rewind_steps(schedule);
    while (!advance(schedule))
        progress_wait(can_resume, NULL, schedule);
    int error = schedule->error;
    destroy(schedule);
    return error;
}

static int count_entries(const struct schedule *schedule)
{
    return schedule->is_persistent ? 0 : 1 + schedule->comm->inter;
}

static bool is_deferred(const struct schedule *schedule)
{
    for (int index = 0; index < count_entries(schedule); index++)
        if (schedule->entries[index].is_deferred)
            return true;
    return false;
}

static void resume_if_admitted(struct schedule *schedule)
{
    if (!is_deferred(schedule))
        progress_defer(&schedule->task);
}

static void mark_running(struct schedule *schedule)
{
    coll_state(schedule->comm)->running++;
    for (int index = 0; index < count_entries(schedule); index++) {
        struct comm *comm = index == 0 ? schedule->comm : schedule->comm->local;
        schedule->entries[index] =
            (struct tag_window_entry){.window = &coll_state(comm)->tag_window,
                                      .number = coll_state(comm)->count - 1,
                                      .schedule = schedule};
        tag_window_enter(&schedule->entries[index]);
    }
}

static void mark_ended(struct schedule *schedule)
{
    assert(coll_state(schedule->comm)->running > 0 && schedule->unfinished == 0);
    coll_state(schedule->comm)->running--;
    for (int index = 0; index < count_entries(schedule); index++)
        tag_window_leave(&schedule->entries[index], resume_if_admitted);
}

static enum task_outcome resume(struct task *task)
{
    struct schedule *schedule = CONTAINER_OF(task, struct schedule, task);
    if (advance(schedule)) {
        mark_ended(schedule);
        request_complete(schedule->request, schedule->error);
    } else {
        schedule->parked = true;
    }
    return TASK_FINISHED;
}

static int start(struct request *request)
{
    struct schedule *schedule = request->state;
    rewind_steps(schedule);
    mark_running(schedule);
    if (LIKELY(!is_deferred(schedule)))
        resume(&schedule->task);
    if (schedule->plan.op && !request->complete)
        progress_thread_note_float_mode();
    request_detach(request);
    return 0;
}

static void for_each_type(const struct plan *plan, void (*visit)(struct datatype *type))
{
    for (int index = 0; index < plan->step_count; index++) {
        const struct plan_step *step = plan_step_at(plan, index);
        if (step->from.type)
            visit(step->from.type);
        if (step->to.type)
            visit(step->to.type);
    }
}

static void release(struct request *request)
{
    struct schedule *schedule = request->state;
    struct comm *comm = schedule->comm;
    coll_state(comm)->persistent_kept -= schedule->is_persistent;
    for_each_type(&schedule->plan, datatype_release);
    if (schedule->plan.op)
        op_release(schedule->plan.op);
    destroy(schedule);
    comm_release(comm);
}

static const struct request_class nonblocking_class = {.release = release};
static const struct request_class persistent_class = {.start = start, .release = release};

int schedule_request(struct schedule *schedule, bool persistent, struct request **request)
{
    TRY(reserve_memory(schedule));
    *request = request_create(persistent ? &persistent_class : &nonblocking_class, OBJECT_COMM,
                              &schedule->comm->object);
    if (!*request) {
        destroy(schedule);
        return fail_no_memory("a request");
    }
    struct op *op = schedule->plan.op;
    comm_retain(schedule->comm);
    for_each_type(&schedule->plan, datatype_retain);
    if (op)
        op_retain(op);
    schedule->task = (struct task){.run = resume, .calls_program = op && op->user.function};
    schedule->request = *request;
    schedule->is_persistent = persistent;
    coll_state(schedule->comm)->persistent_kept += persistent;
    (*request)->state = schedule;
    if (!persistent)
        return start(*request);
    (*request)->inactive = (*request)->complete = true;
    return 0;
}
