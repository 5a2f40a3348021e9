#include "io/queue.h"

#include "io/aggregate.h"

#include <stdlib.h>

struct queued_call {
    struct list link;
    struct task task;
    struct placed_call placed;
    struct aggregation aggregation;
    struct request *request;
    int refusal; /* the error that the call has returned, which leaves the request none to report */
};

static void start_first(struct file *file)
{
    if (!list_is_empty(&file->queue))
        progress_defer(&CONTAINER_OF(file->queue.next, struct queued_call, link)->task);
}

static void finish(struct queued_call *queued, int error)
{
    struct request *request = queued->request;
    struct file *file = queued->placed.call.file;
    request->status.bytes = aggregation_end(&queued->aggregation);
    error = transfer_conclude(&queued->placed, queued->refusal ? queued->refusal : error,
                              &request->status.bytes);
    list_remove(&queued->link);
    request_complete(request, queued->refusal ? 0 : error);
    free(queued);
    start_first(file);
}

static void collective_has_ended(struct request *collective)
{
    progress_defer(collective->buffer);
}

static int end_collective(struct aggregation *aggregation)
{
    struct request *collective = aggregation->pending;
    if (!collective)
        return 0;
    int error = collective->status.error;
    request_destroy(collective);
    aggregation->pending = NULL;
    return error;
}

/* One step at a time, so that a long access does not hold up the call that polls. */
static enum task_outcome take_step(struct task *task)
{
    struct queued_call *queued = CONTAINER_OF(task, struct queued_call, task);
    struct aggregation *aggregation = &queued->aggregation;
    int error = end_collective(aggregation);
    if (!error)
        error = aggregation->next(aggregation);
    if (error || !aggregation->next) {
        finish(queued, error);
        return TASK_FINISHED;
    }
    if (aggregation->pending->complete)
        return TASK_ADVANCED;
    aggregation->pending->buffer = task; /* `state` is the collective's own */
    aggregation->pending->on_complete = collective_has_ended;
    return TASK_FINISHED;
}

static void release_file(struct request *request)
{
    file_release(CONTAINER_OF(request->owner, struct file, object));
}

int queue_add(const struct transfer_call *call, struct request **result)
{
    static const struct request_class class = {.release = release_file};
    struct file *file = call->file;
    struct queued_call *queued = malloc(sizeof *queued);
    struct request *request = queued ? request_create(&class, OBJECT_FILE, &file->object) : NULL;
    if (!request) {
        free(queued);
        return fail_no_memory("a request");
    }
    file->object.references++;
    int error = transfer_prepare(call, &queued->placed);
    aggregation_begin(&queued->aggregation, &queued->placed.access, false);
    queued->request = request;
    queued->refusal = error;
    /* A read ends with the conversion, which may be the program's. */
    bool converts = queued->placed.staged && !call->writes;
    queued->task = (struct task){.run = take_step, .calls_program = converts};
    request_detach(request);
    if (error) {
        request->freed = true; /* it goes away when its part is over */
        request->object.references = 0;
    } else {
        *result = request;
    }
    bool is_first = list_is_empty(&file->queue);
    list_append(&file->queue, &queued->link);
    if (is_first)
        start_first(file);
    return error;
}

static bool is_drained(void *file)
{
    return list_is_empty(&((struct file *)file)->queue);
}

void queue_drain(struct file *file)
{
    if (!is_drained(file))
        progress_wait(is_drained, NULL, file);
}
