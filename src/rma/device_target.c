#include "rma/device_target.h"

#include "accelerator/enqueue.h"
#include "accelerator/ipc.h"
#include "accelerator/staging.h"
#include "bootstrap/bootstrap.h"
#include "p2p/p2p.h"
#include "rma/early_frames.h"

#include <stdlib.h>

enum { RUNNING_LIMIT = 64, STAGING_ALIGNMENT = 256 };

/* What a job does when its completion comes. Later jobs start only from JOB_ENDING on. */
enum job_step { JOB_RECEIVING, JOB_READING, JOB_ENDING, JOB_ENDED };

struct rma_job {
    struct device_completion completion;
    struct list link;
    struct window *window;
    struct rma_peer *origin;
    struct rma_operation_header header;
    struct datatype *type; /* NULL in a flush */
    void *buffer;          /* NULL unless it is on a device; the handler then does the work */
    enum job_step step;
    int error;

    /* The operands, and then the target's old and new values as arrays of `unit`. */
    struct staging_block *block;
    char *before, *after;
    const struct datatype *unit;
    bool uses_cpu; /* for an op that has no kernel */

    bool is_large; /* its operands come in a message */
    int tag;
    struct request receive;

    size_t size;
    char data[]; /* the frame's, unless the job could start at once */
};

static struct rma_job *job_at(struct list *link)
{
    return CONTAINER_OF(link, struct rma_job, link);
}

/* One stream keeps all jobs in order. */
static struct device_queue *queue_of(const struct rma_job *job)
{
    return &device_of(job->buffer)->queues[QUEUE_ON_DEVICE];
}

static struct typed_data target_of(const struct rma_job *job)
{
    return (struct typed_data){job->type, job->buffer, job->header.from};
}

static void await_queue(struct rma_job *job, enum job_step step, int error)
{
    job->step = step;
    device_queue_mark(queue_of(job), &job->completion, error);
}

static int enqueue_update(const struct rma_job *job)
{
    const struct rma_operation_header *header = &job->header;
    struct typed_data target = target_of(job), operands = typed_bytes(job->block->start);
    if (header->fetches || job->uses_cpu)
        TRY(enqueue_move(queue_of(job), target, (struct typed_data){job->unit, job->before, 0},
                         header->size));
    if (job->uses_cpu || header->op == WEFT_NO_OP)
        return 0;
    if (header->op == WEFT_REPLACE)
        return enqueue_move(queue_of(job), operands, target, header->size);
    return enqueue_reduce(queue_of(job), op_predefined(header->op), job->type->basic, target,
                          operands, target, header->size);
}

static void update(struct rma_job *job)
{
    await_queue(job, job->uses_cpu ? JOB_READING : JOB_ENDING, enqueue_update(job));
}

static void update_with_cpu(struct rma_job *job)
{
    const struct rma_operation_header *header = &job->header;
    const char *operands = job->block->start;
    if (header->atomicity == COMPARES &&
        memcmp(job->before, operands + header->size, (size_t)header->size) != 0) {
        job->step = JOB_ENDED;
        return;
    }
    memcpy(job->after, job->before, (size_t)(job->after - job->before));
    op_accumulate(op_predefined(header->op), job->unit, job->after, 0, operands, header->size);
    await_queue(job, JOB_ENDING,
                enqueue_move(queue_of(job), (struct typed_data){job->unit, job->after, 0},
                             target_of(job), header->size));
}

static int take_staging(struct rma_job *job)
{
    const struct rma_operation_header *header = &job->header;
    struct device *device = device_of(job->buffer);
    bool reduces = header->op != WEFT_REPLACE && header->op != WEFT_NO_OP;
    bool lacks_kernel =
        reduces && (is_mixed(job->buffer) ||
                    !device_can_reduce(device, op_predefined(header->op), job->type->basic));
    job->uses_cpu = lacks_kernel || header->atomicity == COMPARES;
    job->unit = lacks_kernel ? job->type->basic : datatype_predefined(WEFT_BYTE);
    size_t operands = round_up(job->is_large ? (size_t)header->size : job->size, STAGING_ALIGNMENT);
    size_t values =
        round_up((size_t)(header->size / job->unit->size * job->unit->extent), STAGING_ALIGNMENT);
    size_t copies = job->uses_cpu ? 2 : header->fetches;
    bool stays_on_device = job->is_large && copies == 0;
    TRY(staging_take(device, stays_on_device ? STAGING_ON_DEVICE : STAGING_PINNED,
                     operands + copies * values, &job->block));
    job->before = job->block->start + operands;
    job->after = job->uses_cpu ? job->before + values : NULL;
    if (job->uses_cpu)
        held_counters()->gpu_staged_op_bytes += (uint64_t)header->size;
    else if (!job->is_large)
        held_counters()->gpu_staged_window_bytes += (uint64_t)header->size;
    return 0;
}

/* Through the queue, as a message may complete in any handler, and jobs advance only in one place.
 */
static void note_received(struct request *request)
{
    struct rma_job *job = request->state;
    int error = job->error ? job->error : request->status.error;
    if (!error && request->status.bytes < job->header.size)
        error = rma_refuse_partial_put(job->origin);
    await_queue(job, JOB_RECEIVING, error);
}

/* A job that has failed still takes its message, so that the origin's send ends. */
static void receive_operands(struct rma_job *job)
{
    job->step = JOB_RECEIVING;
    request_prepare(&job->receive);
    job->receive.on_complete = note_received;
    job->receive.state = job;
    int error =
        p2p_start_receive(job->error ? NULL : job->block->start, job->error ? 0 : job->header.size,
                          datatype_predefined(WEFT_BYTE), job->origin->rank, job->tag,
                          job->window->comm, CHANNEL_INTERNAL, &job->receive);
    if (error)
        await_queue(job, JOB_ENDING, error);
}

/* A mixed buffer may share host memory with the jobs that handlers do. */
static bool may_start(const struct rma_jobs *jobs, const void *buffer)
{
    if (list_is_empty(&jobs->running))
        return true;
    if (jobs->running_count >= RUNNING_LIMIT || job_at(jobs->running.previous)->step < JOB_ENDING)
        return false;
    return !buffer || (device_of(buffer) == jobs->device && !is_mixed(buffer));
}

static void start(struct rma_job *job, const char *data)
{
    struct rma_jobs *jobs = &job->window->jobs;
    list_append(&jobs->running, &job->link);
    jobs->running_count++;
    if (!job->buffer) {
        job->step = JOB_ENDED;
        return;
    }
    jobs->device = device_of(job->buffer);
    job->error = take_staging(job);
    if (job->is_large) {
        receive_operands(job);
    } else if (job->error) {
        await_queue(job, JOB_ENDING, job->error);
    } else {
        copy_bytes(job->block->start, data, job->size);
        update(job);
    }
}

static int conclude(const struct rma_job *job, struct weft_peer *peer)
{
    const struct rma_operation_header *header = &job->header;
    struct rma_peer *origin = job->origin;
    if (!job->buffer)
        return rma_target_apply(job->window, origin, peer, header, job->type, job->data);
    KEEP_FIRST(origin->in.device_error, job->error);
    struct am_payload before = {job->unit, job->before, 0, (size_t)header->size};
    return header->fetches
               ? rma_target_reply(job->window, origin, peer, job->error ? NULL : &before)
               : 0;
}

static void retire(struct rma_job *job)
{
    struct window *window = job->window;
    struct rma_peer *origin = job->origin;
    struct weft_peer *peer = rma_peer_connection(window, origin);
    int error = peer->error || window_broken_error(window) ? 0 : conclude(job, peer);
    if (error)
        peer_fail(peer, error);
    window->jobs.running_count--;
    if (--origin->in.jobs == 0 && origin->in.awaited == AWAITS_DEVICE)
        rma_epoch_opened(window, origin);
    staging_give(job->block);
    if (job->type)
        datatype_release(job->type);
    free(job);
}

static void advance(struct window *window)
{
    struct rma_jobs *jobs = &window->jobs;
    for (;;) {
        if (!list_is_empty(&jobs->running) && job_at(jobs->running.next)->step == JOB_ENDED) {
            retire(job_at(list_pop(&jobs->running)));
        } else if (!list_is_empty(&jobs->waiting) &&
                   may_start(jobs, job_at(jobs->waiting.next)->buffer)) {
            struct rma_job *job = job_at(list_pop(&jobs->waiting));
            start(job, job->data);
        } else {
            break;
        }
    }
    rma_handle_early_frames(window);
}

static void take_next_step(struct device_completion *completion, int error)
{
    struct rma_job *job = CONTAINER_OF(completion, struct rma_job, completion);
    job->error = error;
    if (error || job->step == JOB_ENDING)
        job->step = JOB_ENDED;
    else if (job->step == JOB_RECEIVING)
        update(job);
    else
        update_with_cpu(job);
    advance(job->window);
}

int rma_device_add_job(struct window *window, struct rma_peer *origin, struct weft_peer *peer,
                       const struct rma_operation_header *header, struct datatype *type,
                       const char *data, size_t size)
{
    struct rma_jobs *jobs = &window->jobs;
    void *buffer = type ? window_device_address(window, header->offset, type, header->whole) : NULL;
    if (!buffer && !rma_has_device_jobs(window))
        return rma_target_apply(window, origin, peer, header, type, data);
    if (buffer)
        TRY(rma_device_announce(window, origin, peer));
    bool starts_now = list_is_empty(&jobs->waiting) && may_start(jobs, buffer);
    size_t stored = starts_now && buffer ? 0 : size;
    struct rma_job *job = malloc(sizeof *job + stored);
    if (!job)
        return fail_no_memory("a one-sided operation on a device");
    *job = (struct rma_job){.completion.done = take_next_step,
                            .window = window,
                            .origin = origin,
                            .header = *header,
                            .type = type,
                            .buffer = buffer,
                            .is_large = type && header->size == 0,
                            .size = size};
    if (job->is_large) {
        job->tag = (int)header->from;
        job->header.from = 0;
        job->header.size = header->whole;
    }
    copy_bytes(job->data, data, stored);
    if (type)
        datatype_retain(type);
    origin->in.jobs++;
    if (starts_now)
        start(job, data);
    else
        list_append(&jobs->waiting, &job->link);
    return 0;
}

/* What is attached to a dynamic window may go at any time. The ranks of a broken window could not
 * tell when the others have stopped copying. */
static bool may_export(const struct window *window, const struct weft_peer *peer)
{
    return window->flavor != WEFT_WIN_FLAVOR_DYNAMIC && !is_mixed(window->self.base) &&
           !this_job.fault_tolerant && peer_shares_memory(peer);
}

int rma_device_announce(struct window *window, struct rma_peer *origin, struct weft_peer *peer)
{
    if (origin->in.knows_of_device || origin == &window->self)
        return 0;
    origin->in.knows_of_device = true;
    struct ipc_range range;
    struct ipc_export *export;
    if (may_export(window, peer) && ipc_export_begin(window->self.base, (size_t)window->self.size,
                                                     peer->process, &range, &export))
        origin->in.export = export;
    struct rma_signal_header header = {rma_header_for(window, origin), SIGNAL_ON_DEVICE};
    struct am_payload payload = {.buffer = &range, .size = origin->in.export ? sizeof range : 0};
    return am_send(peer, rma_kinds.signal, &header, &payload, 0);
}

int rma_device_send_error(struct window *window, struct rma_peer *origin, struct weft_peer *peer)
{
    char detail[ERROR_DETAIL_SIZE];
    error_detail(origin->in.device_error, detail);
    origin->in.device_error = 0;
    struct rma_signal_header header = {rma_header_for(window, origin), SIGNAL_DEVICE_FAILED};
    struct am_payload payload = {.buffer = detail,
                                 .size = MIN(strlen(detail), peer->rails[0]->frame_limit)};
    return am_send(peer, rma_kinds.signal, &header, &payload, WEFT_MORE);
}
