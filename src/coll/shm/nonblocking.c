/* Nonblocking barriers and short allreduces in the shared segment. They are queued, and only the
 * first in the queue is in progress. */
#include "base/pool.h"
#include "coll/shm/reduce.h"
#include "progress/progress_thread.h"

#include <assert.h>

static struct pool pool = {
    .item_size = sizeof(struct shm_queued_reduction), .initial = 16, .increment = 64};

static struct shm_queued_reduction *first_in_queue(const struct coll_segment *segment)
{
    assert(!list_is_empty(&segment->queue));
    return CONTAINER_OF(segment->queue.next, struct shm_queued_reduction, link);
}

static void post(struct coll_segment *segment, struct shm_queued_reduction *queued)
{
    shm_reduction_post(segment, &queued->reduction);
    queued->wait = coll_segment_wait_for_all(segment, segment->sequence);
    queued->posted = true;
}

static void begin(struct coll_segment *segment, struct shm_queued_reduction *queued)
{
    uint32_t needed = coll_segment_sequence_needed(segment, queued->reduction.size);
    queued->posted = false;
    if (needed == segment->all_posted && !*segment->comm_error)
        post(segment, queued);
    else
        queued->wait = coll_segment_wait_for_all(segment, needed);
}

static enum task_outcome advance(struct task *task)
{
    struct coll_segment *segment = CONTAINER_OF(task, struct coll_segment, task);
    struct shm_queued_reduction *queued = first_in_queue(segment);
    if (!coll_segment_wait_is_over(&queued->wait))
        return TASK_STUCK;
    int error = *segment->comm_error ? *segment->comm_error : queued->wait.error;
    if (!error) {
        coll_segment_set_all_posted(segment, queued->wait.sequence);
        if (!queued->posted) {
            post(segment, queued);
            return TASK_ADVANCED;
        }
        error = shm_reduction_finish(segment, &queued->reduction);
    }

    struct request *request = queued->request;
    list_remove(&queued->link);
    pool_give(&pool, queued);
    bool more = !list_is_empty(&segment->queue);
    if (more)
        begin(segment, first_in_queue(segment));
    request_complete(request, error); /* last, as this may free the segment */
    return more ? TASK_ADVANCED : TASK_FINISHED;
}

static void release(struct request *request)
{
    comm_release(request->comm);
}

static const struct request_class queued_class = {.release = release};

struct shm_queued_reduction *shm_reduction_allocate(void)
{
    return pool_take(&pool);
}

int shm_reduction_start(struct coll_segment *segment, struct shm_queued_reduction *queued,
                        struct comm *comm, struct request **request)
{
    struct request *made = request_create(&queued_class, OBJECT_COMM, &comm->object);
    if (!made) {
        pool_give(&pool, queued);
        return fail_no_memory("a request");
    }
    if (list_is_empty(&segment->queue)) {
        begin(segment, queued);
        segment->task.run = advance;
        progress_defer(&segment->task);
    }
    list_append(&segment->queue, &queued->link);
    *request = queued->request = made;
    made->comm = comm;
    comm_retain(comm);
    if (queued->reduction.op)
        progress_thread_note_float_mode();
    request_detach(made);
    return 0;
}
