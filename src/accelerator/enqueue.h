/* Typed work for one queue: the kernels, and what stands in for them. All memory must be within the
 * device's reach: its own, mapped from a peer, or staging memory (accelerator/staging.h). Nothing
 * here waits, and the caller marks the end with `device_queue_mark`. */
#pragma once

#include "accelerator/device.h"
#include "op/op.h"

/* A buffer's packed bytes, from `offset` on. Its address has its tag. */
struct typed_data {
    const struct datatype *type;
    void *buffer;
    int64_t offset;
};

static inline struct typed_data typed_bytes(const void *start)
{
    return (struct typed_data){datatype_predefined(WEFT_BYTE), (void *)start, 0};
}

static inline struct typed_data typed_advance(struct typed_data data, int64_t bytes)
{
    data.offset += bytes;
    return data;
}

static inline bool typed_is_mixed(struct typed_data data)
{
    return is_on_device(data.buffer) && is_mixed(data.buffer);
}

/* For an entry point that holds no lock. A kernel that is refused stays NULL. */
void device_load_kernel(struct device *device, enum kernel_kind kind);

/* Takes any two types, and works without the kernel too, and on mixed buffers. */
int enqueue_move(struct device_queue *queue, struct typed_data from, struct typed_data to,
                 int64_t size);

/* A longer copy takes the device more time than it takes the CPU to start it. */
enum { BATCHED_SIZE_LIMIT = 256 * KIB };

/* Takes a short contiguous copy within the device, on which no later work depends, or else returns
 * false. Such copies start together, in one launch, by the time that their queue records an event.
 * This marks the completion itself. The caller holds the main lock. */
bool enqueue_in_batch(struct device *device, struct typed_data from, struct typed_data to,
                      int64_t size, struct device_completion *completion);
void enqueue_flush_batch(struct device *device);

/* Whether `enqueue_reduce` can do the op on elements of the type. */
bool device_can_reduce(const struct device *device, const struct op *op,
                       const struct datatype *type);

/* result = left op right, with the same bits as on the host. The three types have one basic type,
 * or are plain bytes that hold it packed, and `result` may be either operand. No buffer is mixed,
 * and the offsets and the size are whole elements. */
int enqueue_reduce(struct device_queue *queue, const struct op *op, const struct datatype *basic,
                   struct typed_data left, struct typed_data right, struct typed_data result,
                   int64_t size);
