/* Sending the source of an operation from a device: in frames, by way of pinned memory, or for a
 * long accumulate into another device as point-to-point messages. */
#include "accelerator/enqueue.h"
#include "accelerator/staging.h"
#include "base/parameter.h"
#include "rma/protocol.h"

enum { PIECE_SIZE = 512 * KIB };

/* A piece of the source, on its way to the host. */
struct source_piece {
    struct staging_block *block;
    struct device_wait wait;
    int64_t from, size;
};

/* Starts nothing past the end of the source. */
static void start_reading(const struct rma_access *access, int64_t from, struct source_piece *piece)
{
    struct rma_buffer source = access->source;
    struct device *device = device_of(source.start);
    struct device_queue *queue = &device->queues[QUEUE_TO_HOST];
    piece->from = from;
    piece->size = MIN(whole_elements(access->type, PIECE_SIZE), access->size - from);
    if (piece->size == 0)
        return;
    int error =
        piece->block ? 0 : staging_take(device, STAGING_PINNED, (size_t)piece->size, &piece->block);
    if (!error)
        error = enqueue_move(queue, (struct typed_data){source.type, source.start, from},
                             typed_bytes(piece->block->start), piece->size);
    device_queue_mark(queue, device_wait_begin(&piece->wait), error);
}

static int send_piece(struct window *window, const struct rma_access *access,
                      struct weft_peer *peer, struct rma_operation_header *header,
                      struct source_piece *piece, struct request *request)
{
    TRY(device_wait_end(&piece->wait));
    held_counters()->gpu_staged_window_bytes += (uint64_t)piece->size;
    struct rma_access staged = *access;
    staged.source = (struct rma_buffer){(void *)((uintptr_t)piece->block->start - piece->from),
                                        datatype_predefined(WEFT_BYTE)};
    return rma_origin_send_fragments(window, &staged, peer, header, piece->from + piece->size,
                                     request);
}

/* The device reads one piece while the last is sent. */
static int send_through_host(struct window *window, const struct rma_access *access,
                             struct weft_peer *peer, struct rma_operation_header *header,
                             struct request *request)
{
    struct source_piece pieces[2] = {0};
    int error = 0, current = 0;
    start_reading(access, 0, &pieces[current]);
    for (; !error && pieces[current].size > 0; current = !current) {
        start_reading(access, pieces[current].from + pieces[current].size, &pieces[!current]);
        error = send_piece(window, access, peer, header, &pieces[current], request);
    }
    if (pieces[current].size > 0)
        (void)device_wait_end(&pieces[current].wait);
    staging_give(pieces[0].block);
    staging_give(pieces[1].block);
    return error;
}

/* Only in a window that is not dynamic is all of a target's memory sure to be on a device. */
static bool suits_messages(const struct window *window, const struct rma_access *access)
{
    return access->atomic && !access->result.type && access->target->has_device_memory &&
           window->flavor != WEFT_WIN_FLAVOR_DYNAMIC &&
           access->size >= parameters.rma_bulk_threshold &&
           (access->size <= LARGE_ACCUMULATE_LIMIT ||
            (datatype_is_contiguous(access->source.type, access->size) &&
             datatype_is_contiguous(access->type, access->size)));
}

/* Both buffers are contiguous. Messages end in any order, so a request waits for those before. */
static int send_in_parts(struct window *window, const struct rma_access *access,
                         struct weft_peer *peer, struct rma_operation_header *header,
                         struct request *request)
{
    struct datatype *byte = datatype_predefined(WEFT_BYTE);
    struct rma_access part = *access;
    part.type = access->op == WEFT_REPLACE ? byte : access->type->basic;
    for (int64_t from = 0; from < access->size; from += part.size) {
        part.size = MIN(whole_elements(access->type, LARGE_ACCUMULATE_LIMIT), access->size - from);
        part.offset = access->offset + access->type->true_lower_bound + from;
        part.source = (struct rma_buffer){
            datatype_start(access->source.type, access->source.start) + from, byte};
        header->whole = part.size;
        bool has_request = request && from + part.size == access->size;
        if (has_request)
            TRY(rma_origin_wait(window, access->target));
        TRY(rma_origin_send_large(window, &part, peer, header, has_request ? request : NULL));
    }
    return 0;
}

int rma_send_from_device(struct window *window, const struct rma_access *access,
                         struct weft_peer *peer, struct rma_operation_header *header,
                         struct request *request)
{
    if (!suits_messages(window, access))
        return send_through_host(window, access, peer, header, request);
    return access->size <= LARGE_ACCUMULATE_LIMIT
               ? rma_origin_send_large(window, access, peer, header, request)
               : send_in_parts(window, access, peer, header, request);
}
