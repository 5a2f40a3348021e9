#include "accelerator/copy.h"

#include "accelerator/staging.h"
#include "base/error.h"
#include "progress/vci.h"

#include <stdlib.h>

/* A piece is filled from one buffer and then drained to the other, each by a CPU or a device. */
struct copy_piece {
    struct device_completion completion;
    struct staged_copy *copy;
    struct staging_block *block; /* NULL while the record is free */
    int64_t offset, size;
};

struct staged_copy {
    struct typed_data from, to;
    struct device *device;
    int64_t size, started;
    int open_pieces, error;
    struct device_completion *completion;
    struct copy_piece pieces[PIPELINE_DEPTH];
};

void device_move(struct typed_data from, struct typed_data to, int64_t size,
                 struct device_completion *completion)
{
    vci_upgrade();
    enum queue_kind kind = !is_on_device(to.buffer)     ? QUEUE_TO_HOST
                           : !is_on_device(from.buffer) ? QUEUE_FROM_HOST
                                                        : QUEUE_ON_DEVICE;
    struct device *device = device_of(kind == QUEUE_FROM_HOST ? to.buffer : from.buffer);
    struct device_queue *queue = &device->queues[kind];
    device_queue_mark(queue, completion, size > 0 ? enqueue_move(queue, from, to, size) : 0);
}

static void start_pieces(struct staged_copy *copy);

static void end_piece(struct device_completion *completion, int error)
{
    struct copy_piece *piece = CONTAINER_OF(completion, struct copy_piece, completion);
    struct staged_copy *copy = piece->copy;
    KEEP_FIRST(copy->error, error);
    staging_give(piece->block);
    piece->block = NULL;
    copy->open_pieces--;
    start_pieces(copy);
    if (copy->open_pieces > 0)
        return;
    completion = copy->completion;
    error = copy->error;
    free(copy);
    completion->done(completion, error);
}

static void drain(struct device_completion *completion, int error)
{
    struct copy_piece *piece = CONTAINER_OF(completion, struct copy_piece, completion);
    struct typed_data to = typed_advance(piece->copy->to, piece->offset);
    if (!error && is_on_device(to.buffer)) {
        completion->done = end_piece;
        device_move(typed_bytes(piece->block->start), to, piece->size, completion);
        return;
    }
    if (!error)
        datatype_unpack(to.type, to.buffer, to.offset, piece->block->start, piece->size);
    end_piece(completion, error);
}

static void fill(struct copy_piece *piece)
{
    struct typed_data from = typed_advance(piece->copy->from, piece->offset);
    struct typed_data block = typed_bytes(piece->block->start);
    if (is_on_device(from.buffer)) {
        piece->completion.done = drain;
        device_move(from, block, piece->size, &piece->completion);
    } else {
        datatype_pack(from.type, from.buffer, from.offset, block.buffer, piece->size);
        piece->completion.done = end_piece;
        device_move(block, typed_advance(piece->copy->to, piece->offset), piece->size,
                    &piece->completion);
    }
}

static void start_pieces(struct staged_copy *copy)
{
    for (struct copy_piece *piece = copy->pieces; piece < copy->pieces + PIPELINE_DEPTH; piece++) {
        if (copy->error || copy->started == copy->size ||
            (copy->open_pieces > 0 && staging_is_scarce(copy->device, STAGING_PINNED)))
            return;
        if (piece->block)
            continue;
        int64_t size = MIN(copy->size - copy->started, (int64_t)staging_piece_size(STAGING_PINNED));
        *piece = (struct copy_piece){.copy = copy, .offset = copy->started, .size = size};
        copy->error = staging_take(copy->device, STAGING_PINNED, (size_t)size, &piece->block);
        if (copy->error)
            return;
        copy->started += size;
        copy->open_pieces++;
        fill(piece);
    }
}

static bool is_one_run(struct typed_data data, int64_t size)
{
    return datatype_is_contiguous(data.type, data.offset + size);
}

/* The driver copies between any two devices, but a kernel reaches only its own. */
static bool needs_no_staging(struct typed_data from, struct typed_data to, int64_t size)
{
    return size == 0 || (is_on_device(from.buffer) && is_on_device(to.buffer) &&
                         (device_of(from.buffer) == device_of(to.buffer) ||
                          (is_one_run(from, size) && is_one_run(to, size))));
}

void device_copy(struct typed_data from, struct typed_data to, int64_t size,
                 struct device_completion *completion)
{
    if (needs_no_staging(from, to, size)) {
        device_move(from, to, size, completion);
        return;
    }
    vci_upgrade();
    struct device *device = device_of(is_on_device(from.buffer) ? from.buffer : to.buffer);
    struct staged_copy *copy = malloc(sizeof *copy);
    if (copy) {
        *copy = (struct staged_copy){from, to, device, size, .completion = completion};
        start_pieces(copy);
        if (copy->open_pieces > 0)
            return;
    }
    device_queue_mark(&device->queues[QUEUE_ON_DEVICE], completion,
                      copy ? copy->error : fail_no_memory("a copy of GPU data"));
    free(copy);
}

static void copy_on_host(struct typed_data from, struct typed_data to, int64_t size)
{
    char packed[8 * KIB];
    if (from.offset == to.offset) {
        datatype_copy(from.type, from.buffer, to.type, to.buffer, from.offset, size);
        return;
    }
    for (int64_t done = 0, piece; done < size; done += piece) {
        piece = MIN(size - done, (int64_t)sizeof packed);
        datatype_pack(from.type, from.buffer, from.offset + done, packed, piece);
        datatype_unpack(to.type, to.buffer, to.offset + done, packed, piece);
    }
}

int device_copy_and_wait(struct typed_data from, struct typed_data to, int64_t size)
{
    if (!is_on_device(from.buffer) && !is_on_device(to.buffer)) {
        copy_on_host(from, to, size);
        return 0;
    }
    if (!progress_held())
        vcis_lock(ALL_VCIS);
    struct device_wait wait;
    device_copy(from, to, size, device_wait_begin(&wait));
    return device_wait_end(&wait);
}
