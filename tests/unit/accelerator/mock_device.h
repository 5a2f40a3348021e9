/* All that accelerator/enqueue.c calls, on the host's memory. Work is done only by mock_finish(),
 * one queue after another, so whatever is used too early or given back too soon shows. */
#pragma once

#include "check.h"

#define KERNEL_MEMORY(address, size, is_store) (CHECK((address) % (size) == 0), (void *)(address))

#include "accelerator/enqueue.h"
#include "accelerator/kernels/move.h"
#include "accelerator/kernels/reduce.h"
#include "accelerator/staging.h"
#include "base/parameter.h"
#include "progress/vci.h"

struct mock_work {
    struct list link;
    enum { WORK_COPY, WORK_MOVE, WORK_REDUCE, WORK_MARK } kind;
    uint64_t threads;
    union {
        struct row_copy copy;
        struct move_arguments move;
        struct reduce_arguments reduce;
        struct device_completion *completion;
    };
};

static struct {
    struct device device;
    size_t allocation_size; /* memory is cut into such allocations, and every third is the host's */
    bool refuses_kernels;
    int failing_take; /* counts down to it */
    int loads, copies, launches, blocks_held;
    size_t latest_take;
    struct mock_work latest_launch;
} mock;

static inline int mock_query(uintptr_t address, struct allocation *allocation)
{
    size_t size = mock.allocation_size ? mock.allocation_size : (size_t)1 << 60;
    *allocation = (struct allocation){0};
    if (address / size % 3 != 2)
        *allocation =
            (struct allocation){.context = &mock, .start = address - address % size, .size = size};
    return 0;
}

static inline int mock_load_kernel(void *context, const char *image, const char *name,
                                   void **kernel)
{
    (void)context;
    CHECK(strstr(image, name));
    mock.loads++;
    *kernel = (void *)(uintptr_t)(strcmp(name, MOVE_KERNEL_NAME) == 0 ? WORK_MOVE : WORK_REDUCE);
    return mock.refuses_kernels ? fail(WEFT_ERR_OTHER, "no compiler") : 0;
}

static inline void mock_append(struct list *stream, struct mock_work work)
{
    struct mock_work *kept = check_allocate(sizeof *kept);
    *kept = work;
    list_append(stream, &kept->link);
}

static inline void mock_check_rows(const struct row_copy *copy, uintptr_t first, size_t stride)
{
    CHECK(copy->size > 0 && copy->rows > 0);
    CHECK(copy->rows == 1 || (stride >= copy->size && stride <= INT32_MAX));
    struct allocation allocation;
    mock_query(first, &allocation);
    if (allocation.context)
        CHECK(first + (copy->rows - 1) * stride + copy->size <= allocation.start + allocation.size);
}

static inline int mock_copy(void *context, void *stream, const struct row_copy *copy)
{
    (void)context;
    mock_check_rows(copy, copy->from, copy->from_stride);
    mock_check_rows(copy, copy->to, copy->to_stride);
    mock.copies++;
    mock_append(stream, (struct mock_work){.kind = WORK_COPY, .copy = *copy});
    return 0;
}

static inline int mock_launch(void *context, void *stream, const struct kernel_launch *launch)
{
    (void)context;
    struct mock_work work = {.kind = (uintptr_t)launch->kernel,
                             .threads = (uint64_t)launch->blocks * launch->threads};
    memcpy(&work.move, launch->arguments,
           work.kind == WORK_MOVE ? sizeof work.move : sizeof work.reduce);
    mock.launches++;
    mock.latest_launch = work;
    mock_append(stream, work);
    return 0;
}

static const struct driver mock_driver = {
    .query = mock_query, .load_kernel = mock_load_kernel, .copy = mock_copy, .launch = mock_launch};
const struct driver *_Atomic driver = &mock_driver;

void device_queue_mark(struct device_queue *queue, struct device_completion *completion, int error)
{
    CHECK_EQUAL(error, 0);
    mock_append(queue->stream, (struct mock_work){.kind = WORK_MARK, .completion = completion});
}

static inline void *mock_tagged(const void *address, bool mixed)
{
    return address_with_tag((uintptr_t)address, 0, mixed);
}

int staging_take(struct device *device, enum staging_kind kind, size_t size,
                 struct staging_block **block)
{
    (void)device;
    if (mock.failing_take && --mock.failing_take == 0)
        return fail_no_memory("staging");
    char *start = check_allocate(size);
    *block = check_allocate(sizeof **block);
    (*block)->start = kind == STAGING_PINNED ? start : mock_tagged(start, false);
    (*block)->size = mock.latest_take = size;
    mock.blocks_held++;
    return 0;
}

void staging_give(struct staging_block *block)
{
    if (!block)
        return;
    void *start = (void *)address_without_tag(block->start);
    explicit_bzero(start, block->size);
    free(start);
    free(block);
    mock.blocks_held--;
}

static inline void mock_do(const struct mock_work *work)
{
    const struct row_copy *copy = &work->copy;
    if (work->kind == WORK_MOVE)
        move_grid(&work->move, work->threads);
    else if (work->kind == WORK_REDUCE)
        reduce_grid(&work->reduce, work->threads);
    else if (work->kind == WORK_MARK)
        work->completion->done(work->completion, 0);
    for (size_t row = 0; work->kind == WORK_COPY && row < copy->rows; row++)
        memcpy((void *)(copy->to + row * copy->to_stride),
               (void *)(copy->from + row * copy->from_stride), copy->size);
}

static inline void mock_finish(void)
{
    for (int kind = QUEUE_KINDS - 1; kind >= 0; kind--) {
        LIST_FOR_EACH_SAFE (link, &mock.device.queues[kind].pending) {
            mock_do((struct mock_work *)link);
            free(link);
        }
        list_init(&mock.device.queues[kind].pending);
    }
}

/* A new context, which loads the kernels if it can. */
static inline void mock_reset(void)
{
    if (!mock.device.context_id) {
        CHECK_EQUAL(parameters_load(false), 0);
        vcis_lock(ALL_VCIS);
    }
    mock.device.context_id++;
    for (struct device_queue *queue = mock.device.queues; queue < mock.device.queues + QUEUE_KINDS;
         queue++) {
        *queue = (struct device_queue){&mock.device, &queue->pending, LIST_EMPTY(queue->pending)};
    }
    for (int kind = 0; kind < KERNEL_KINDS; kind++) {
        mock.device.has_tried[kind] = false;
        device_load_kernel(&mock.device, kind);
    }
}

/* Elements of a type in random bytes, which reach a little beyond them at both ends. */
struct mock_buffer {
    struct typed_data data;
    char *memory, *host; /* the second is the buffer without its tag */
    int64_t span;
};

/* The buffer is a multiple of 16 plus `skew`. */
static inline struct mock_buffer mock_buffer_of(const struct datatype *type, int64_t count,
                                                int skew)
{
    int64_t low;
    struct mock_buffer buffer = {.data.type = type};
    CHECK(datatype_span(type, count, &low, &buffer.span));
    buffer.span += 4 * (int64_t)CHUNK_BYTES;
    buffer.memory = check_allocate(buffer.span);
    uint64_t bits = random_next();
    for (int64_t at = 0; at < buffer.span; at++)
        buffer.memory[at] = (char)((bits = bits * 6364136223846793005U + 1) >> 56);
    buffer.host = (char *)((uintptr_t)buffer.memory + CHUNK_BYTES - (low & -CHUNK_BYTES) + skew);
    buffer.data.buffer = mock_tagged(buffer.host, false);
    return buffer;
}

/* What its memory should be once it has been given these packed bytes. The caller frees it. */
static inline char *mock_expect(const struct mock_buffer *buffer, const char *packed, int64_t size)
{
    char *expected = memcpy(check_allocate(buffer->span), buffer->memory, buffer->span);
    uintptr_t start = (uintptr_t)buffer->host - (uintptr_t)buffer->memory + (uintptr_t)expected;
    datatype_unpack(buffer->data.type, (void *)start, buffer->data.offset, packed, size);
    return expected;
}
