/* Reductions of buffers that are all on one device. */
#pragma once

#include "accelerator/enqueue.h"

static inline bool kernel_can_reduce(const struct op *op, const struct datatype *type,
                                     const void *one, const void *other)
{
    return is_on_device(one) && is_on_device(other) && !is_mixed(one) && !is_mixed(other) &&
           device_of(one) == device_of(other) && device_can_reduce(device_of(one), op, type);
}

/* As op_apply, on `size` packed bytes. The caller holds the main lock. */
static inline void device_reduce(const struct op *op, const struct datatype *type, const void *left,
                                 const void *right, void *result, int64_t size,
                                 struct device_completion *completion)
{
    struct device_queue *queue = &device_of(result)->queues[QUEUE_ON_DEVICE];
    int error = enqueue_reduce(queue, op, type->basic, (struct typed_data){type, (void *)left, 0},
                               (struct typed_data){type, (void *)right, 0},
                               (struct typed_data){type, result, 0}, size);
    device_queue_mark(queue, completion, error);
}
