#include "accelerator/device.h"

#include "accelerator/enqueue.h"
#include "accelerator/ipc.h"
#include "accelerator/staging.h"
#include "base/error.h"
#include "bootstrap/bootstrap.h"
#include "progress/progress.h"

#include <sched.h>
#include <stdlib.h>

struct device devices[DEVICE_LIMIT];
_Atomic unsigned device_count;

static size_t pending_count; /* of completions, on all queues */

struct device *device_find(uint64_t context_id)
{
    for (unsigned index = 0; index < device_count; index++)
        if (devices[index].context_id == context_id)
            return &devices[index];
    return NULL;
}

bool allocation_is_freed(const struct allocation *allocation)
{
    struct allocation now;
    return driver->query(allocation->start, &now) != 0 || now.size == 0 || now.id != allocation->id;
}

static bool is_idle(const struct device *device)
{
    for (int kind = 0; kind < QUEUE_KINDS; kind++)
        if (!list_is_empty(&device->queues[kind].pending))
            return false;
    return true;
}

/* A reset, or the end of a context, has destroyed all that Weft had in it. */
static void forget_if_dead(struct device *device)
{
    if (!device->context_id || !is_idle(device) || !allocation_is_freed(&device->probe))
        return;
    ipc_forget_exports(device);
    ipc_forget_mappings(device);
    staging_forget(device);
    device->spare_count = 0;
    device->has_batches = false;
    for (int kind = 0; kind < KERNEL_KINDS; kind++) {
        device->kernels[kind] = NULL;
        device->has_tried[kind] = false;
    }
    device->context_id = 0;
}

static int open_locked(const struct allocation *allocation, struct device **result)
{
    *result = device_find(allocation->context_id);
    if (*result)
        return 0;
    for (unsigned index = 0; index < device_count; index++)
        forget_if_dead(&devices[index]);
    struct device *device = device_find(0);
    if (!device && device_count == DEVICE_LIMIT)
        return fail(WEFT_ERR_BUFFER,
                    "this rank has buffers in more than %d GPU contexts; use fewer", DEVICE_LIMIT);
    device = device ? device : &devices[device_count];
    device->index = (unsigned)(device - devices);
    device->context = allocation->context;
    TRY(driver->identify(allocation->ordinal, &device->identity));
    for (struct device_queue *queue = device->queues; queue < device->queues + QUEUE_KINDS;
         queue++) {
        queue->device = device;
        list_init(&queue->pending);
        TRY(driver->create_stream(device->context, &queue->stream));
    }
    uintptr_t probe;
    TRY(driver->allocate(device->context, 1, true, &probe));
    TRY(driver->query(probe, &device->probe));
    device->context_id = allocation->context_id;
    device_count = MAX(device_count, device->index + 1);
    *result = device;
    return 0;
}

int device_open(const struct allocation *allocation, struct device **device)
{
    bool had_lock = progress_held();
    if (had_lock)
        vci_upgrade();
    else
        vcis_lock(ALL_VCIS);
    int error = open_locked(allocation, device);
    if (!had_lock)
        vci_unlock();
    return error;
}

/* An event that finds no room stays unused until its context ends. */
static void keep_event(struct device *device, void *event)
{
    if (device->spare_count == device->spare_capacity) {
        size_t doubled = MAX(2 * device->spare_capacity, 16);
        void **larger = reallocarray(device->spare_events, doubled, sizeof *larger);
        if (!larger)
            return;
        device->spare_events = larger;
        device->spare_capacity = doubled;
    }
    device->spare_events[device->spare_count++] = event;
}

static struct device_completion *completion_of(struct list *link)
{
    return CONTAINER_OF(link, struct device_completion, link);
}

static void record_event(struct device_queue *queue, struct device_completion *completion)
{
    struct device *device = queue->device;
    void *event = device->spare_count > 0 ? device->spare_events[--device->spare_count] : NULL;
    completion->event_error = driver->record_event(device->context, queue->stream, &event);
    if (completion->event_error && event)
        keep_event(device, event);
    completion->event = completion->event_error ? NULL : event;
    completion->has_event = true;
}

/* Completes all up to the queue's first event, and says so, if that has been reached. */
static bool complete_first(struct device_queue *queue)
{
    if (queue == &queue->device->queues[QUEUE_ON_DEVICE])
        enqueue_flush_batch(queue->device);
    if (!completion_of(queue->pending.previous)->has_event)
        record_event(queue, completion_of(queue->pending.previous));
    struct device_completion *last = completion_of(queue->pending.next);
    while (!last->has_event)
        last = completion_of(last->link.next);
    bool is_reached = true;
    int error = last->event ? driver->test_event(last->event, &is_reached) : last->event_error;
    if (!is_reached)
        return false;
    if (last->event)
        keep_event(queue->device, last->event);
    for (bool is_last = false; !is_last;) {
        struct device_completion *first = completion_of(list_pop(&queue->pending));
        is_last = first == last;
        first->done(first, first->error ? first->error : error);
        if (--pending_count == 0)
            vcis_unpin(ALL_VCIS);
    }
    return true;
}

/* A device cannot wake a sleeping rank, so the task never calls itself stuck. */
static enum task_outcome poll_queues(struct task *task)
{
    (void)task;
    bool any = false;
    for (struct device *device = devices; device < devices + device_count; device++)
        for (int kind = 0; kind < QUEUE_KINDS; kind++)
            while (!list_is_empty(&device->queues[kind].pending) &&
                   complete_first(&device->queues[kind]))
                any = true;
    if (!any && this_job.oversubscribed)
        sched_yield();
    return pending_count > 0 ? TASK_ADVANCED : TASK_FINISHED;
}

static struct task poll_task = {.run = poll_queues};

/* Work within a device takes less time than an event, so all that is queued before a poll shares
 * one. Pieces on their way to or from the host are each needed as soon as they end. */
void device_queue_mark(struct device_queue *queue, struct device_completion *completion, int error)
{
    vci_upgrade();
    completion->error = error;
    completion->has_event = false;
    if (queue != &queue->device->queues[QUEUE_ON_DEVICE])
        record_event(queue, completion);
    list_append(&queue->pending, &completion->link);
    if (pending_count++ == 0)
        vcis_pin(ALL_VCIS);
    progress_defer(&poll_task);
}

bool devices_are_idle(void)
{
    return pending_count == 0;
}

static void end_wait(struct device_completion *completion, int error)
{
    struct device_wait *wait = CONTAINER_OF(completion, struct device_wait, completion);
    wait->error = error;
    wait->is_over = true;
}

struct device_completion *device_wait_begin(struct device_wait *wait)
{
    *wait = (struct device_wait){.completion.done = end_wait};
    return &wait->completion;
}

static bool wait_is_over(void *wait)
{
    return ((struct device_wait *)wait)->is_over;
}

int device_wait_end(struct device_wait *wait)
{
    progress_wait(wait_is_over, NULL, wait);
    return wait->error;
}
