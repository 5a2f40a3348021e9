/* Loads the kernels, and turns typed work into their arguments. */
#include "accelerator/enqueue.h"

#include "accelerator/enqueue_rows.h"
#include "accelerator/enqueue_tree.h"
#include "accelerator/kernels/move.h"
#include "accelerator/kernels/move.ptx.h"
#include "accelerator/kernels/reduce.h"
#include "accelerator/kernels/reduce.ptx.h"
#include "base/log.h"
#include "base/parameter.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

static void *load_kernel(const struct device *device, enum kernel_kind kind)
{
    bool moves = kind == KERNEL_MOVE;
    char reason[ERROR_DETAIL_SIZE] = "the parameter gpu_kernels is off";
    if (parameters.gpu_kernels) {
        void *kernel;
        int error = driver->load_kernel(device->context, moves ? move_ptx : reduce_ptx,
                                        moves ? MOVE_KERNEL_NAME : REDUCE_KERNEL_NAME, &kernel);
        if (!error)
            return kernel;
        error_detail(error, reason);
    }
    if (parameters.verbose)
        log_line("%s, which is slower than by a kernel: %s",
                 moves ? "GPU buffers with gaps are copied row by row"
                       : "GPU buffers are reduced on the host",
                 reason);
    return NULL;
}

void device_load_kernel(struct device *device, enum kernel_kind kind)
{
    static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
    if (device->has_tried[kind])
        return;
    pthread_mutex_lock(&loading);
    if (!device->has_tried[kind]) {
        device->kernels[kind] = load_kernel(device, kind);
        device->has_tried[kind] = true;
    }
    pthread_mutex_unlock(&loading);
}

static bool has_kernel(const struct device *device, enum kernel_kind kind)
{
    return device->has_tried[kind] && device->kernels[kind];
}

static int launch(struct device_queue *queue, enum kernel_kind kind, void *arguments, uint64_t size,
                  unsigned thread_size)
{
    uint64_t blocks = (size - 1) / thread_size / BLOCK_THREADS + 1;
    if (blocks > INT32_MAX)
        return fail(WEFT_ERR_COUNT,
                    "%" PRIu64
                    " bytes of this layout are too many for a GPU kernel; use several calls",
                    size);
    device_trees_collect(queue->device);
    struct kernel_launch launch = {queue->device->kernels[kind], (unsigned)blocks, BLOCK_THREADS,
                                   arguments};
    return driver->launch(queue->device->context, queue->stream, &launch);
}

static bool is_contiguous(struct typed_data data, int64_t size)
{
    return datatype_is_contiguous(data.type, data.offset + size);
}

static uintptr_t start_of(struct typed_data data)
{
    return address_without_tag(datatype_start(data.type, data.buffer)) + data.offset;
}

/* The unit divides `chunk_size`. A type's tree begins at the same depth whatever the range is. */
static int describe(struct device_queue *queue, struct typed_data data, int64_t size,
                    unsigned chunk_size, struct layout *layout)
{
    if (is_contiguous(data, size)) {
        *layout = (struct layout){.address = start_of(data)};
        layout->unit = unit_of(layout->address | chunk_size);
        return 0;
    }
    *layout = (struct layout){.address = address_without_tag(data.buffer), .offset = data.offset};
    uint64_t numbers = 0;
    struct dataloop loop = data.type->buffer_loop;
    for (int depth = 1;; depth++) {
        layout->address += loop.displacement;
        if (data.offset + size > loop.size) { /* otherwise all is in the first iteration */
            layout->loops[layout->loop_count++] =
                (struct layout_loop){divisor_of(loop.size), loop.stride};
            numbers |= loop.size | loop.stride;
        }
        if (!loop.body || loop.body->count > 1 || depth == LAYOUT_LOOPS)
            break;
        loop = sequence_part(loop.body, 0);
    }
    if (loop.body) {
        const struct device_tree *tree;
        TRY(device_tree_find(queue, data.type, loop.body, &tree));
        layout->tree = tree->address;
        numbers |= tree->numbers;
    } else if (!layout->loop_count) {
        layout->address += layout->offset;
        layout->offset = 0;
    }
    layout->unit = unit_of(numbers | layout->address | layout->offset | chunk_size);
    return 0;
}

static int copy_run(struct device_queue *queue, uintptr_t from, uintptr_t to, size_t size,
                    bool is_from_host)
{
    struct row_copy copy = {from, to, size, 1, size, size, is_from_host};
    return driver->copy(queue->device->context, queue->stream, &copy);
}

int enqueue_move(struct device_queue *queue, struct typed_data from, struct typed_data to,
                 int64_t size)
{
    if (size == 0)
        return 0;
    if (typed_is_mixed(from) || typed_is_mixed(to))
        return enqueue_rows(queue, from, to, size);
    if (is_contiguous(from, size) && is_contiguous(to, size))
        return copy_run(queue, start_of(from), start_of(to), size, !is_on_device(from.buffer));
    if (!has_kernel(queue->device, KERNEL_MOVE))
        return enqueue_rows(queue, from, to, size);

    struct move_arguments move = {.size = size};
    TRY(describe(queue, from, size, CHUNK_BYTES, &move.from));
    TRY(describe(queue, to, size, CHUNK_BYTES, &move.to));
    move.from.unit = move.to.unit = MIN(move.from.unit, move.to.unit);
    return launch(queue, KERNEL_MOVE, &move, size, move.from.unit);
}

/* The copies of a device's QUEUE_ON_DEVICE that have been marked, but not yet started. */
static struct batch {
    unsigned count;
    struct batch_run runs[BATCH_RUNS];
    struct device_completion *completions[BATCH_RUNS];
} batches[DEVICE_LIMIT];

bool enqueue_in_batch(struct device *device, struct typed_data from, struct typed_data to,
                      int64_t size, struct device_completion *completion)
{
    if (size == 0 || size > BATCHED_SIZE_LIMIT || !is_contiguous(from, size) ||
        !is_contiguous(to, size) || typed_is_mixed(from) || typed_is_mixed(to))
        return false;
    struct batch *batch = &batches[device->index];
    struct batch_run run = {start_of(from), start_of(to), (uint32_t)size, 0};
    run.end_thread = (batch->count ? batch->runs[batch->count - 1].end_thread : 0) +
                     (run.size - 1) / unit_of(run.from | run.to) + 1;
    batch->runs[batch->count] = run;
    batch->completions[batch->count++] = completion;
    device_queue_mark(&device->queues[QUEUE_ON_DEVICE], completion, 0);
    if (batch->count == BATCH_RUNS)
        enqueue_flush_batch(device);
    return true;
}

void enqueue_flush_batch(struct device *device)
{
    struct batch *batch = &batches[device->index];
    struct device_queue *queue = &device->queues[QUEUE_ON_DEVICE];
    unsigned count = batch->count;
    batch->count = 0;
    if (count > 1 && has_kernel(device, KERNEL_MOVE)) {
        struct move_arguments move = {.run_count = count};
        memcpy(move.runs, batch->runs, count * sizeof *move.runs);
        int error = launch(queue, KERNEL_MOVE, &move, move.runs[count - 1].end_thread, 1);
        for (unsigned index = 0; index < count; index++)
            batch->completions[index]->error = error;
        return;
    }
    if (count > 1)
        device->has_batches = true;
    for (unsigned index = 0; index < count; index++) {
        const struct batch_run *run = &batch->runs[index];
        batch->completions[index]->error = copy_run(queue, run->from, run->to, run->size, false);
    }
}

static struct operation operation_of(const struct op *op, const struct datatype *basic)
{
    /* The CPUs whose own NaN is negative. */
#if defined(__x86_64__)
    struct operation operation = {.nan_is_negative = true};
#else
    struct operation operation = {0};
#endif
    operation.arithmetic = op_arithmetic_of(op, basic);
    operation.format = basic->format;
    if (basic->family == FAMILY_PAIR) {
        operation.format = basic->contents.types[0]->format;
        operation.index_format = basic->contents.types[1]->format;
    }
    return operation;
}

bool device_can_reduce(const struct device *device, const struct op *op,
                       const struct datatype *type)
{
    if (!has_kernel(device, KERNEL_REDUCE) || op->user.function || !type->basic)
        return false;
    struct operation operation = operation_of(op, type->basic);
    return operation.arithmetic != ARITHMETICS && operation.format != NUMBER_LONG_DOUBLE &&
           operation.format != NUMBER_QUAD;
}

/* Parts of arrays often begin alike between two multiples of 16 bytes. Then the first chunk is a
 * short one, so that all others are aligned. */
static void align_chunks(struct reduce_arguments *reduce, int64_t element_size)
{
    struct layout *layouts[] = {&reduce->left, &reduce->right, &reduce->result};
    uint64_t skew = reduce->result.address % CHUNK_BYTES;
    if (reduce->chunk_size != CHUNK_BYTES || skew % element_size)
        return;
    for (size_t at = 0; at < COUNT_OF(layouts); at++)
        if (!layout_is_contiguous(layouts[at]) || layouts[at]->address % CHUNK_BYTES != skew)
            return;
    for (size_t at = 0; at < COUNT_OF(layouts); at++) {
        layouts[at]->address -= skew;
        layouts[at]->unit = CHUNK_BYTES;
    }
    reduce->start += skew;
    reduce->end += skew;
}

int enqueue_reduce(struct device_queue *queue, const struct op *op, const struct datatype *basic,
                   struct typed_data left, struct typed_data right, struct typed_data result,
                   int64_t size)
{
    if (size == 0)
        return 0;
    assert(device_can_reduce(queue->device, op, basic) && size % basic->size == 0);
    assert(!typed_is_mixed(left) && !typed_is_mixed(right) && !typed_is_mixed(result));
    unsigned chunk_size = basic->family == FAMILY_PAIR ? (unsigned)basic->size : CHUNK_BYTES;
    struct reduce_arguments reduce = {
        .end = size, .chunk_size = chunk_size, .operation = operation_of(op, basic)};
    TRY(describe(queue, left, size, chunk_size, &reduce.left));
    TRY(describe(queue, right, size, chunk_size, &reduce.right));
    TRY(describe(queue, result, size, chunk_size, &reduce.result));
    align_chunks(&reduce, basic->size);
    return launch(queue, KERNEL_REDUCE, &reduce, reduce.end, chunk_size);
}
