#include "io/nonblocking.h"

#include "base/parameter.h"
#include "io/two_phase.h"

#include <assert.h>
#include <stdlib.h>

struct io_pending_call {
    bool is_collective;
    struct list link; /* only then */
    struct task task;
    struct io_prepared_call prepared;
    struct two_phase two_phase;
    struct request *request;
    int start_error; /* already returned by the call, so the request reports none */
    int error;       /* of the steps */
    bool has_unreported_failure;
};

static void start_first(struct file *file)
{
    if (!list_is_empty(&file->pending_calls))
        progress_defer(&CONTAINER_OF(file->pending_calls.next, struct io_pending_call, link)->task);
}

static enum task_outcome finish(struct task *task)
{
    struct io_pending_call *queued = CONTAINER_OF(task, struct io_pending_call, task);
    struct request *request = queued->request;
    struct file *file = queued->prepared.call.file;
    request->status.bytes = two_phase_end(&queued->two_phase);
    int error = queued->start_error ? queued->start_error : queued->error;
    error = file_transfer_finish(&queued->prepared, error, &request->status.bytes);
    if (queued->is_collective) {
        assert(file->pending_calls.next == &queued->link);
        list_remove(&queued->link);
        start_first(file);
    }
    file->pending_count--;
    queued->has_unreported_failure = error && !queued->start_error;
    if (queued->has_unreported_failure && queued->prepared.call.writes) {
        file->unreported_count++;
        file->unreported_error = error;
    }
    request_complete(request, queued->start_error ? 0 : error);
    return TASK_FINISHED;
}

/* A read may end with a conversion, which may be the program's, or wait for a device. */
static enum task_outcome end_steps(struct io_pending_call *queued, int error)
{
    queued->error = error;
    if (!queued->prepared.staged || queued->prepared.call.writes)
        return finish(&queued->task);
    queued->task.run = finish;
    queued->task.calls_program = true;
    progress_defer(&queued->task);
    return TASK_FINISHED;
}

static void collective_has_ended(struct request *collective)
{
    progress_defer(collective->buffer);
}

static int end_collective(struct two_phase *two_phase)
{
    struct request *collective = two_phase->pending;
    if (!collective)
        return 0;
    assert(collective->complete);
    int error = collective->status.error;
    request_destroy(collective);
    two_phase->pending = NULL;
    return error;
}

/* One step at a time, so that a long access does not hold up the call that polls. */
static enum task_outcome take_step(struct task *task)
{
    struct io_pending_call *queued = CONTAINER_OF(task, struct io_pending_call, task);
    struct two_phase *two_phase = &queued->two_phase;
    int error = end_collective(two_phase);
    if (!error)
        error = two_phase->next(two_phase);
    if (error || !two_phase->next)
        return end_steps(queued, error);
    if (two_phase->job.is_pending) {
        two_phase->job.waiter = task;
        return TASK_FINISHED;
    }
    if (two_phase->round.unfinished > 0) {
        two_phase->round.waiter = task;
        return TASK_FINISHED;
    }
    if (!two_phase->pending || two_phase->pending->complete)
        return TASK_ADVANCED;
    two_phase->pending->buffer = task; /* `state` is the collective's own */
    two_phase->pending->on_complete = collective_has_ended;
    return TASK_FINISHED;
}

/* Until now the program has placed its calls as if this one would succeed. */
void file_report_outcome(struct request *request)
{
    struct io_pending_call *queued = request->state;
    if (!queued->has_unreported_failure)
        return;
    queued->has_unreported_failure = false;
    queued->prepared.call.file->unreported_count -= queued->prepared.call.writes;
    file_transfer_restore_pointer(&queued->prepared);
}

static void release_call(struct request *request)
{
    free(request->state);
    file_release(CONTAINER_OF(request->owner, struct file, object));
}

/* Gives NULL if there is no memory. */
static struct io_pending_call *prepare(const struct io_call *call)
{
    static const struct request_class class = {.report = file_report_outcome,
                                               .release = release_call};
    struct file *file = call->file;
    struct io_pending_call *queued = malloc(sizeof *queued);
    struct request *request = queued ? request_create(&class, OBJECT_FILE, &file->object) : NULL;
    if (!request) {
        free(queued);
        return NULL;
    }
    file->object.references++;
    request->state = queued;
    queued->request = request;
    queued->has_unreported_failure = false;
    queued->start_error = file_transfer_prepare(call, &queued->prepared);
    queued->task = (struct task){.run = take_step};
    return queued;
}

/* Returns the call's error. */
static int hand_out(struct io_pending_call *queued, struct request **result)
{
    struct request *request = queued->request;
    queued->prepared.call.file->pending_count++;
    request_detach(request);
    if (queued->start_error) {
        file_transfer_restore_pointer(&queued->prepared);
        request->freed = true; /* it goes away when its part is over */
        request->object.references = 0;
    } else {
        *result = request;
    }
    return queued->start_error;
}

int file_start_collective(const struct io_call *call, struct request **request)
{
    struct file *file = call->file;
    struct io_pending_call *queued = prepare(call);
    if (!queued)
        return fail_no_memory("a request");
    queued->is_collective = true;
    two_phase_begin(&queued->two_phase, &queued->prepared.access, false);
    bool is_first = list_is_empty(&file->pending_calls);
    list_append(&file->pending_calls, &queued->link);
    if (is_first)
        start_first(file);
    return hand_out(queued, request);
}

/* Copies for a job are started by polls, which may be rare without a progress thread. */
bool file_can_start_alone(const struct io_call *call)
{
    int64_t size;
    return !__builtin_mul_overflow(call->count, call->type->size, &size) &&
           io_worker_suits(call->file, size) &&
           (parameters.progress_thread || !is_on_device(call->buffer)) &&
           io_worker_start(call->file) == 0;
}

int file_start_alone(const struct io_call *call, struct request **request)
{
    if (call->collective)
        file_wait_collectives(call->file);
    struct io_pending_call *queued = prepare(call);
    if (!queued)
        return fail_no_memory("a request");
    struct io_access *access = &queued->prepared.access;
    if (call->collective && access_order_applies(call->file))
        KEEP_FIRST(queued->start_error, access_order_keep(access));
    if (queued->start_error)
        access->size = 0;
    queued->is_collective = false;
    two_phase_begin_alone(&queued->two_phase, access);
    int error = hand_out(queued, request);
    (void)take_step(&queued->task); /* it submits the job, or ends the call */
    return error;
}

static bool has_no_pending_collectives(void *file)
{
    return list_is_empty(&((struct file *)file)->pending_calls);
}

void file_wait_collectives(struct file *file)
{
    if (!has_no_pending_collectives(file))
        progress_wait(has_no_pending_collectives, NULL, file);
}

static bool has_nothing_pending(void *file)
{
    return ((struct file *)file)->pending_count == 0;
}

void file_wait_all(struct file *file)
{
    if (!has_nothing_pending(file))
        progress_wait(has_nothing_pending, NULL, file);
}
