#include "p2p/device/pipeline.h"

#include "accelerator/copy.h"
#include "accelerator/staging.h"
#include "p2p/device/protocol.h"
#include "p2p/rendezvous/rendezvous.h"
#include "p2p/rendezvous/stream.h"

#include <stdlib.h>

struct device_pipeline {
    struct transfer *transfer;
    uint64_t remote_id;
    enum device_route route;
    int64_t next, end;
    int open_pieces;
};

struct device_piece {
    struct device_completion completion;
    struct device_pipeline *pipeline;
    int64_t offset, size;
    struct staging_block *block; /* NULL on ROUTE_BUFFER */
    struct ipc_export *export;   /* NULL on ROUTE_FRAMES */
    struct ipc_range range;
    bool is_refused;
};

static enum staging_kind staging_kind_of(enum device_route route)
{
    return route == ROUTE_FRAMES ? STAGING_PINNED : STAGING_ON_DEVICE;
}

static struct typed_data data_of(const struct device_piece *piece)
{
    const struct transfer *transfer = piece->pipeline->transfer;
    return (struct typed_data){transfer->type, transfer->buffer, piece->offset};
}

static void free_piece(struct device_piece *piece)
{
    if (piece->export)
        ipc_export_end(piece->export);
    staging_give(piece->block);
    piece->pipeline->open_pieces--;
    free(piece);
}

static void advance(struct device_pipeline *pipeline);

static void end_piece(struct device_completion *completion, int error)
{
    struct device_piece *piece = CONTAINER_OF(completion, struct device_piece, completion);
    struct device_pipeline *pipeline = piece->pipeline;
    KEEP_FIRST(pipeline->transfer->error, error);
    transfer_account(pipeline->transfer, piece->size);
    free_piece(piece);
    advance(pipeline);
}

static void count_piece(const struct device_piece *piece)
{
    const struct transfer *transfer = piece->pipeline->transfer;
    if (!piece->export)
        device_count_staged(transfer->peer, piece->size);
    else if (!transfer->outbound)
        *(piece->block ? &counters.gpu_ipc_buffered_bytes : &counters.gpu_ipc_bytes) +=
            (uint64_t)piece->size;
}

/* The receiver asks for the range again, whichever side has refused. */
static void give_up_ipc(struct device_piece *piece)
{
    struct device_pipeline *pipeline = piece->pipeline;
    if (!pipeline->transfer->outbound) {
        pipeline->route = ROUTE_FRAMES;
        device_pipeline_start(pipeline->transfer, pipeline->remote_id, ROUTE_FRAMES, piece->offset,
                              piece->size);
    }
    free_piece(piece);
    advance(pipeline);
}

void device_piece_set_refused(struct device_piece *piece)
{
    piece->is_refused = piece->export != NULL;
}

void device_piece_moved(struct device_piece *piece, int error)
{
    vci_upgrade();
    if (piece->is_refused) {
        give_up_ipc(piece);
        return;
    }
    count_piece(piece);
    if (error || !piece->block || piece->pipeline->transfer->outbound) {
        end_piece(&piece->completion, error);
        return;
    }
    piece->completion.done = end_piece;
    device_move(typed_bytes(piece->block->start), data_of(piece), piece->size, &piece->completion);
}

/* Offsets in frames count from the start of the message. */
static int create_transfer(struct device_piece *piece, struct transfer **result)
{
    const struct transfer *whole = piece->pipeline->transfer;
    uintptr_t start = piece->block ? (uintptr_t)piece->block->start : 0;
    TRY(whole->peer->error);
    TRY(transfer_create(
        &(struct transfer){.peer = whole->peer,
                           .outbound = whole->outbound,
                           .streaming = whole->outbound,
                           .piece = piece,
                           .type = datatype_predefined(WEFT_BYTE),
                           .buffer = piece->export ? whole->buffer
                                                   : (void *)(start - (uintptr_t)piece->offset),
                           .first_offset = piece->offset,
                           .size = piece->offset + piece->size,
                           .capacity = piece->offset + piece->size,
                           .remaining = piece->size},
        result));
    transfer_set_moving(*result);
    return 0;
}

/* If this fails, so does the peer, and with it every transfer. */
static int announce(struct device_piece *piece, struct transfer *transfer)
{
    uint64_t remote_id = piece->pipeline->remote_id;
    if (piece->export)
        return device_send_range(transfer->peer,
                                 &(struct device_range_header){remote_id, transfer->id,
                                                               piece->offset, piece->size,
                                                               transfer->outbound},
                                 &piece->range);
    if (!transfer->outbound)
        return rendezvous_send_cts(transfer, remote_id, piece->offset, piece->size, 0);
    return stream_start(
        transfer, &(struct stream_range){BY_FRAMES, remote_id, 0, piece->offset, piece->size});
}

static int send_piece(struct device_piece *piece)
{
    struct transfer *transfer;
    TRY(create_transfer(piece, &transfer));
    device_fail_peer_if(transfer->peer, announce(piece, transfer));
    return 0;
}

/* Lets both sides finish without the range. */
static void skip_range(struct transfer *transfer, uint64_t remote_id, int64_t size, int error)
{
    device_send_fin(transfer, remote_id, size, error);
    KEEP_FIRST(transfer->error, error);
    transfer_account(transfer, size);
}

static void skip_piece(struct device_piece *piece, int error)
{
    skip_range(piece->pipeline->transfer, piece->pipeline->remote_id, piece->size, error);
    free_piece(piece);
}

static void send_filled(struct device_completion *completion, int error)
{
    struct device_piece *piece = CONTAINER_OF(completion, struct device_piece, completion);
    struct device_pipeline *pipeline = piece->pipeline;
    error = error ? error : send_piece(piece);
    if (error) {
        skip_piece(piece, error);
        advance(pipeline);
    }
}

static int take_block(struct device_piece *piece, enum staging_kind kind)
{
    const struct device_pipeline *pipeline = piece->pipeline;
    int64_t most = (int64_t)staging_piece_size(kind);
    if (kind == STAGING_PINNED) /* so that the stages of a message of moderate size overlap too */
        most = MIN(most,
                   (int64_t)round_up(MAX(pipeline->transfer->capacity / PIPELINE_DEPTH, most / 8),
                                     CACHE_LINE));
    piece->size = MIN(pipeline->end - pipeline->next, most);
    return staging_take(device_of(pipeline->transfer->buffer), kind, (size_t)piece->size,
                        &piece->block);
}

static bool export_piece(struct device_piece *piece)
{
    struct device_pipeline *pipeline = piece->pipeline;
    const struct transfer *transfer = pipeline->transfer;
    int process = transfer->peer->process;
    piece->size = pipeline->end - pipeline->next;
    if (pipeline->route == ROUTE_BUFFER && datatype_is_contiguous(transfer->type, pipeline->end) &&
        ipc_export_begin(datatype_start(transfer->type, transfer->buffer) + piece->offset,
                         (size_t)piece->size, process, &piece->range, &piece->export))
        return true;
    pipeline->route = ROUTE_DEVICE_BLOCK;
    if (take_block(piece, STAGING_ON_DEVICE) == 0 &&
        ipc_export_staging(piece->block->start, (size_t)piece->size, process, &piece->range,
                           &piece->export))
        return true;
    staging_give(piece->block);
    piece->block = NULL;
    return false;
}

/* Only a receiver can ask for frames. */
static void turn_to_frames(struct device_pipeline *pipeline)
{
    struct transfer *transfer = pipeline->transfer;
    device_pause_ipc(transfer->peer);
    pipeline->route = ROUTE_FRAMES;
    if (!transfer->outbound)
        return;
    struct device_range_header rest = {.id = pipeline->remote_id,
                                       .offset = pipeline->next,
                                       .size = pipeline->end - pipeline->next,
                                       .is_from_sender = true};
    device_fail_peer_if(transfer->peer, device_send_range(transfer->peer, &rest, NULL));
    pipeline->next = pipeline->end;
}

static int start_piece(struct device_pipeline *pipeline)
{
    struct device_piece *piece = malloc(sizeof *piece);
    if (!piece)
        return fail_no_memory("a message in transit");
    *piece = (struct device_piece){.pipeline = pipeline, .offset = pipeline->next};
    pipeline->open_pieces++;
    bool by_frames = pipeline->route == ROUTE_FRAMES;
    int error = by_frames ? take_block(piece, STAGING_PINNED) : 0;
    if (!by_frames && !export_piece(piece)) {
        free_piece(piece);
        turn_to_frames(pipeline);
        return 0;
    }
    if (!error && piece->block && pipeline->transfer->outbound) {
        piece->completion.done = send_filled;
        device_move(data_of(piece), typed_bytes(piece->block->start), piece->size,
                    &piece->completion);
    } else if (!error) {
        error = send_piece(piece);
    }
    pipeline->next += error ? 0 : piece->size;
    if (error)
        free_piece(piece);
    return error;
}

/* Every pipeline may have one piece, so none waits for another. */
static bool may_start_piece(const struct device_pipeline *pipeline)
{
    const struct transfer *transfer = pipeline->transfer;
    return pipeline->next < pipeline->end && !transfer->peer->error &&
           (pipeline->open_pieces == 0 ||
            (pipeline->open_pieces < PIPELINE_DEPTH &&
             !staging_is_scarce(device_of(transfer->buffer), staging_kind_of(pipeline->route))));
}

static void advance(struct device_pipeline *pipeline)
{
    struct transfer *transfer = pipeline->transfer;
    while (may_start_piece(pipeline)) {
        int error = start_piece(pipeline);
        if (error) {
            skip_range(transfer, pipeline->remote_id, pipeline->end - pipeline->next, error);
            pipeline->next = pipeline->end;
        }
    }
    if (pipeline->open_pieces == 0) {
        free(pipeline);
        transfer_release(transfer);
    }
}

void device_pipeline_start(struct transfer *transfer, uint64_t remote_id, enum device_route route,
                           int64_t offset, int64_t size)
{
    vci_upgrade();
    transfer_set_moving(transfer);
    transfer->streaming = true;
    struct device_pipeline *pipeline = malloc(sizeof *pipeline);
    if (!pipeline) {
        skip_range(transfer, remote_id, size, fail_no_memory("a message in transit"));
        return;
    }
    *pipeline = (struct device_pipeline){transfer, remote_id, route, offset, offset + size, 0};
    transfer_hold(transfer);
    advance(pipeline);
}
