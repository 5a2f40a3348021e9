#include "io/nonblocking.h"

#include "io/two_phase.h"

#include <assert.h>
#include <stdlib.h>

struct io_pending_call {
    struct list link;
    struct task task;
    struct io_prepared_call prepared;
    struct two_phase two_phase;
    struct request *request;
    int start_error; /* already returned by the call, so the request reports none */
};

static void start_first(struct file *file)
{
    if (!list_is_empty(&file->pending_calls))
        progress_defer(&CONTAINER_OF(file->pending_calls.next, struct io_pending_call, link)->task);
}

static void finish(struct io_pending_call *queued, int error)
{
    struct request *request = queued->request;
    struct file *file = queued->prepared.call.file;
    request->status.bytes = two_phase_end(&queued->two_phase);
    error =
        file_transfer_finish(&queued->prepared, queued->start_error ? queued->start_error : error,
                             &request->status.bytes);
    assert(file->pending_calls.next == &queued->link);
    list_remove(&queued->link);
    request_complete(request, queued->start_error ? 0 : error);
    free(queued);
    start_first(file);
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
    if (error || !two_phase->next) {
        finish(queued, error);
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

static void release_file(struct request *request)
{
    file_release(CONTAINER_OF(request->owner, struct file, object));
}

int file_start_collective(const struct io_call *call, struct request **result)
{
    static const struct request_class class = {.release = release_file};
    struct file *file = call->file;
    struct io_pending_call *queued = malloc(sizeof *queued);
    struct request *request = queued ? request_create(&class, OBJECT_FILE, &file->object) : NULL;
    if (!request) {
        free(queued);
        return fail_no_memory("a request");
    }
    file->object.references++;
    int error = file_transfer_prepare(call, &queued->prepared);
    two_phase_begin(&queued->two_phase, &queued->prepared.access, false);
    queued->request = request;
    queued->start_error = error;
    /* A read ends with the conversion, which may be the program's. */
    bool converts = queued->prepared.staged && !call->writes;
    queued->task = (struct task){.run = take_step, .calls_program = converts};
    request_detach(request);
    if (error) {
        request->freed = true; /* it goes away when its part is over */
        request->object.references = 0;
    } else {
        *result = request;
    }
    bool is_first = list_is_empty(&file->pending_calls);
    list_append(&file->pending_calls, &queued->link);
    if (is_first)
        start_first(file);
    return error;
}

static bool has_no_pending_calls(void *file)
{
    return list_is_empty(&((struct file *)file)->pending_calls);
}

void file_wait_collectives(struct file *file)
{
    if (!has_no_pending_calls(file))
        progress_wait(has_no_pending_calls, NULL, file);
}
