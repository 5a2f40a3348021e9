#include "rma/device_copies.h"

#include "accelerator/copy.h"
#include "accelerator/staging.h"

#include <stdlib.h>

struct rma_device_copy {
    struct device_completion completion;
    struct list link;
    uint64_t number; /* counts the target's copies */
    struct rma_peer *target;
    struct request *request;
    int request_error; /* that it has already */
    struct datatype *own_type, *target_type;
    struct staging_block *block;
    struct ipc_mapping *mapping;
};

struct copy_wait {
    const struct list *copies;
    uint64_t count;
};

void rma_device_note_error(struct rma_peer *target, int error)
{
    KEEP_FIRST(target->out.device_error, error);
    KEEP_FIRST(target->out.error, error);
}

static void finish(struct device_completion *completion, int error)
{
    struct rma_device_copy *copy = CONTAINER_OF(completion, struct rma_device_copy, completion);
    list_remove(&copy->link);
    if (error)
        rma_device_note_error(copy->target, error);
    KEEP_FIRST(copy->request_error, copy->target->out.device_error);
    if (copy->request)
        request_complete(copy->request, copy->request_error);
    if (copy->mapping)
        ipc_mapping_end(copy->mapping);
    staging_give(copy->block);
    datatype_release(copy->own_type);
    datatype_release(copy->target_type);
    free(copy);
}

static struct rma_device_copy *add_copy(struct rma_peer *target, struct datatype *own_type,
                                        struct datatype *target_type, struct request *request)
{
    struct rma_device_copy *copy = malloc(sizeof *copy);
    if (!copy)
        return NULL;
    *copy = (struct rma_device_copy){.completion.done = finish,
                                     .number = target->out.copies_started++,
                                     .target = target,
                                     .request = request,
                                     .own_type = own_type,
                                     .target_type = target_type};
    datatype_retain(own_type);
    datatype_retain(target_type);
    list_append(&target->out.device_copies, &copy->link);
    return copy;
}

int rma_device_start_copy(struct window *window, const struct rma_access *access, void *buffer,
                          struct ipc_mapping *mapping, struct request *request)
{
    struct rma_buffer own = rma_own_buffer(access);
    struct rma_device_copy *copy = add_copy(access->target, own.type, access->type, request);
    if (!copy) {
        if (mapping)
            ipc_mapping_end(mapping);
        return fail_no_memory("a one-sided operation on a device");
    }
    copy->mapping = mapping;
    window_mark_pending(window, access->target);
    struct typed_data here = {own.type, own.start, 0}, there = {access->type, buffer, 0};
    bool is_put = access->source.type != NULL;
    device_copy(is_put ? here : there, is_put ? there : here, access->size, &copy->completion);
    return 0;
}

/* All of a result's fragments take one queue, so the last one's request completes last. */
int rma_device_deliver(struct rma_peer *target, struct rma_buffer result, int64_t from,
                       const void *data, int64_t size, struct request *request)
{
    struct device *device = device_of(result.start);
    struct device_queue *queue = &device->queues[QUEUE_FROM_HOST];
    struct rma_device_copy *copy =
        add_copy(target, result.type, datatype_predefined(WEFT_BYTE), request);
    if (!copy)
        return fail_no_memory("the result of a one-sided operation");
    struct staging_block *block;
    int error = staging_take(device, STAGING_PINNED, (size_t)size, &block);
    if (!error) {
        copy->block = block;
        memcpy(block->start, data, (size_t)size);
        error = enqueue_move(queue, typed_bytes(block->start),
                             (struct typed_data){result.type, result.start, from}, size);
        held_counters()->gpu_staged_window_bytes += (uint64_t)size;
    }
    device_queue_mark(queue, &copy->completion, error);
    return 0;
}

void rma_device_fail_after_deliveries(struct rma_peer *target, const void *result,
                                      struct request *request, int error)
{
    struct datatype *byte = datatype_predefined(WEFT_BYTE);
    struct rma_device_copy *copy = add_copy(target, byte, byte, request);
    if (!copy) {
        request_complete(request, error);
        return;
    }
    copy->request_error = error;
    device_queue_mark(&device_of(result)->queues[QUEUE_FROM_HOST], &copy->completion, 0);
}

static bool have_finished(void *argument)
{
    const struct copy_wait *wait = argument;
    return list_is_empty(wait->copies) ||
           CONTAINER_OF(wait->copies->next, struct rma_device_copy, link)->number >= wait->count;
}

void rma_device_await_older_copies(const struct rma_peer *target, uint64_t spared)
{
    uint64_t started = target->out.copies_started;
    struct copy_wait wait = {&target->out.device_copies, started - MIN(spared, started)};
    if (!have_finished(&wait))
        progress_wait(have_finished, NULL, &wait);
}
