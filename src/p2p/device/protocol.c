#include "p2p/device/protocol.h"

#include "accelerator/copy.h"
#include "base/clock.h"
#include "base/parameter.h"
#include "p2p/device/pipeline.h"
#include "p2p/peer/peer_failure.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_PAUSE = 1 * MILLISECOND, MOST_DOUBLINGS = 15, CAUSE_LIMIT = 120 };

/* An RTS's address has two bits about the buffer, and above them part of the device's identity. */
enum { HAS_HANDLE = 1, STAGES_WITHOUT_TURN = 2, IDENTITY_SHIFT = 2, IDENTITY_BITS = 46 };

/* This side's copy to or from a range of the peer's. */
struct range_copy {
    struct device_completion completion;
    struct transfer *transfer;
    struct ipc_mapping *mapping;
    uint64_t piece_id;
    int64_t size;
};

static bool is_paused(const struct weft_peer *peer)
{
    return peer->ipc_refusals > 0 && clock_now() < peer->ipc_paused_until;
}

void device_pause_ipc(struct weft_peer *peer)
{
    if (is_paused(peer))
        return;
    peer->ipc_paused_until = clock_now() + ((int64_t)FIRST_PAUSE << peer->ipc_refusals);
    peer->ipc_refusals = MIN(peer->ipc_refusals + 1, MOST_DOUBLINGS);
}

static bool may_use_ipc(const struct weft_peer *peer)
{
    return parameters.gpu_ipc && peer_shares_memory(peer) && !is_paused(peer);
}

void device_count_staged(const struct weft_peer *peer, int64_t size)
{
    vci_upgrade();
    bool is_near = peer_shares_memory(peer) || peer->rails[0]->traits & WEFT_SAME_PROCESS;
    *(!is_near                                        ? &counters.gpu_staged_remote_bytes
      : !parameters.gpu_ipc || peer->ipc_refusals > 0 ? &counters.gpu_staged_refused_bytes
                                                      : &counters.gpu_staged_host_peer_bytes) +=
        (uint64_t)size;
}

/* Managed memory and gaps take the compute engine even on the way to the host. */
static uint64_t traits_of(const struct transfer *transfer)
{
    const char *start = datatype_start(transfer->type, transfer->buffer);
    struct allocation allocation;
    if (!datatype_is_contiguous(transfer->type, transfer->capacity))
        return 0;
    if (ipc_can_export(start, (size_t)transfer->capacity))
        return HAS_HANDLE;
    bool is_plain =
        driver->query(address_without_tag(start), &allocation) == 0 && !allocation.is_managed;
    return is_plain ? STAGES_WITHOUT_TURN : 0;
}

static uint64_t describe_buffer(const struct transfer *transfer)
{
    uint64_t identity = device_of(transfer->buffer)->identity % (UINT64_C(1) << IDENTITY_BITS);
    return (uintptr_t)address_with_tag(identity << IDENTITY_SHIFT | traits_of(transfer), 0, false);
}

uint64_t device_rts_address(const struct transfer *transfer)
{
    return transfer->size > 0 && may_use_ipc(transfer->peer) ? describe_buffer(transfer) : 0;
}

/* Exporting the buffer itself saves a copy. Between devices, a write is quicker than a read.
 * Processes take turns on one device, and a turn costs ten times a short copy, so there the lower
 * rank does the copies of both directions. */
static bool sender_should_export(const struct transfer *transfer, uint64_t own, uint64_t senders)
{
    return senders & HAS_HANDLE &&
           (!(own & HAS_HANDLE) || (own == senders && this_job.rank < transfer->peer->process));
}

/* Through a device's staging block, the two would each need a turn on the device that they share.
 * Copies to and from the host need none. */
static bool host_is_quicker(const struct transfer *transfer, uint64_t own, uint64_t senders)
{
    return own == senders && own & STAGES_WITHOUT_TURN &&
           transfer->capacity <= STAGED_WITHIN_A_TURN;
}

void device_pull(struct transfer *transfer, uint64_t send_id, uint64_t rts_address)
{
    vci_upgrade();
    struct weft_peer *peer = transfer->peer;
    bool by_ipc = is_on_device((void *)rts_address) && may_use_ipc(peer);
    uint64_t own = by_ipc ? describe_buffer(transfer) : 0;
    device_of(transfer->buffer)->is_shared |= by_ipc && (own ^ rts_address) >> IDENTITY_SHIFT == 0;
    by_ipc = by_ipc && !host_is_quicker(transfer, own, rts_address);
    struct cts_header cts = {send_id, transfer->id, 0, transfer->capacity, 0};
    transfer->send_id = send_id;
    if (by_ipc && sender_should_export(transfer, own, rts_address))
        device_fail_peer_if(peer, am_send(peer, AM_DEVICE_CTS, &cts, NULL, 0));
    else
        device_pipeline_start(transfer, send_id, by_ipc ? ROUTE_BUFFER : ROUTE_FRAMES, 0,
                              transfer->capacity);
}

/* NULL unless the range is of a whole message on a device. */
static struct transfer *find_range(const struct weft_peer *peer, uint64_t id, bool outbound,
                                   int64_t offset, int64_t size)
{
    struct transfer *transfer = transfer_find(peer, id, outbound);
    return transfer && !transfer->piece && is_on_device(transfer->buffer) && size > 0 &&
                   transfer_covers(transfer, offset, size)
               ? transfer
               : NULL;
}

static int handle_cts(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    const struct cts_header *cts = header;
    struct transfer *transfer = find_range(peer, cts->send_id, true, cts->offset, cts->size);
    if (!transfer)
        return am_malformed(peer, "a CTS without an RTS");
    device_pipeline_start(transfer, cts->receive_id, ROUTE_BUFFER, cts->offset, cts->size);
    return 0;
}

int device_send_range(struct weft_peer *peer, struct device_range_header *header,
                      const struct ipc_range *range)
{
    return am_send(peer, AM_DEVICE_RANGE, header,
                   range ? &(struct am_payload){.buffer = range, .size = sizeof *range} : NULL, 0);
}

/* The receiver's error may end the job before the sender has reported its own. */
static int send_failure(struct weft_peer *peer, uint64_t id, int64_t size, int error)
{
    char detail[ERROR_DETAIL_SIZE];
    error_detail(error, detail);
    struct am_payload cause = {.buffer = detail, .size = MIN(strcspn(detail, ";"), CAUSE_LIMIT)};
    return am_send(peer, AM_DEVICE_FAILED, &(struct fin_header){id, size}, &cause, 0);
}

void device_send_fin(const struct transfer *transfer, uint64_t id, int64_t size, int error)
{
    struct weft_peer *peer = transfer->peer;
    uint8_t kind = transfer->outbound ? AM_SENDER_FIN : AM_RECEIVER_FIN;
    device_fail_peer_if(peer, error && transfer->outbound ? send_failure(peer, id, size, error)
                                                          : send_fin(peer, kind, id, size));
}

static void end_copy(struct device_completion *completion, int error)
{
    struct range_copy *copy = CONTAINER_OF(completion, struct range_copy, completion);
    struct transfer *transfer = copy->transfer;
    device_send_fin(transfer, copy->piece_id, copy->size, error);
    counters.gpu_ipc_bytes += transfer->outbound ? 0 : (uint64_t)copy->size;
    KEEP_FIRST(transfer->error, error);
    transfer_account(transfer, copy->size);
    ipc_mapping_end(copy->mapping);
    free(copy);
    transfer_release(transfer);
}

static bool start_copy(struct transfer *transfer, const struct device_range_header *header,
                       const struct ipc_range *range)
{
    struct range_copy *copy = malloc(sizeof *copy);
    if (!copy)
        return false;
    *copy = (struct range_copy){{.done = end_copy}, transfer, NULL, header->piece_id, header->size};
    struct device *device = device_of(transfer->buffer);
    void *mapped = ipc_mapping_begin(device, transfer->peer->process, range, &copy->mapping);
    if (!mapped) {
        free(copy);
        return false;
    }
    struct typed_data own = {transfer->type, transfer->buffer, header->offset};
    transfer_hold(transfer);
    transfer->peer->ipc_refusals = 0;
    struct typed_data from = transfer->outbound ? own : typed_bytes(mapped);
    struct typed_data to = transfer->outbound ? typed_bytes(mapped) : own;
    /* Between two devices, the driver's copy overlaps the program's kernels, and a batch may not.
     */
    if (range->device_identity != device->identity ||
        !enqueue_in_batch(device, from, to, header->size, &copy->completion))
        device_move(from, to, header->size, &copy->completion);
    return true;
}

static int handle_range(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    const struct device_range_header *piece = header;
    struct ipc_range range;
    struct transfer *transfer =
        find_range(peer, piece->id, !piece->is_from_sender, piece->offset, piece->size);
    if (!transfer || (size != sizeof range && (size != 0 || transfer->outbound)))
        return am_malformed(peer, "a range of GPU memory that was not asked for");
    transfer_set_moving(transfer);
    transfer->streaming = true;
    if (size > 0) {
        memcpy(&range, data, size);
        if (start_copy(transfer, piece, &range))
            return 0;
        TRY(send_fin(peer, AM_DEVICE_REFUSED, piece->piece_id, transfer->outbound));
    }
    device_pause_ipc(peer);
    if (!transfer->outbound)
        device_pipeline_start(transfer, transfer->send_id, ROUTE_FRAMES, piece->offset,
                              piece->size);
    return 0;
}

/* Its `size` says whether it comes from the sender. */
static int handle_refused(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    const struct fin_header *fin = header;
    struct transfer *transfer = transfer_find(peer, fin->id, !fin->size);
    if (!transfer || !transfer->piece || !is_on_device(transfer->buffer))
        return am_malformed(peer, "a refusal of GPU memory that was not offered");
    device_pause_ipc(peer);
    device_piece_set_refused(transfer->piece);
    transfer_finish(transfer);
    return 0;
}

static int handle_failed(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    const struct fin_header *fin = header;
    struct transfer *transfer = transfer_find(peer, fin->id, false);
    if (!transfer || transfer == peer->fragmented ||
        !transfer_covers(transfer, transfer->first_offset, fin->size))
        return am_malformed(peer, "a failure of data that was not under way");
    KEEP_FIRST(
        transfer->error,
        fail(WEFT_ERR_OTHER,
             "%s could not read the message from its GPU (%.*s); look for the cause on that rank",
             process_label(peer->process), (int)MIN(size, CAUSE_LIMIT),
             size ? (const char *)data : ""));
    transfer_account(transfer, fin->size);
    return 0;
}

static int handle_recall(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    ipc_recall(peer->process, ((const struct fin_header *)header)->id);
    return 0;
}

static void send_recall(int process, uint64_t allocation_id)
{
    struct weft_peer *peer = process < processes.count ? processes.peers[process] : NULL;
    if (peer && !peer->error)
        (void)send_fin(peer, AM_DEVICE_RECALL, allocation_id, 0);
}

static void on_peer_failure(struct weft_peer *peer)
{
    ipc_recall_all(peer->process);
}

void device_protocol_start(void)
{
    static struct failure_listener listener = {.peer_failed = on_peer_failure};
    uint8_t fin_size = sizeof(struct fin_header);
    peer_listen_for_failures(&listener);
    ipc_send_recall = send_recall;
    am_handlers[AM_DEVICE_CTS] =
        (struct am_handler){.header_size = sizeof(struct cts_header), .handle = handle_cts};
    am_handlers[AM_DEVICE_RANGE] = (struct am_handler){
        .header_size = sizeof(struct device_range_header), .handle = handle_range};
    am_handlers[AM_DEVICE_REFUSED] =
        (struct am_handler){.header_size = fin_size, .handle = handle_refused};
    am_handlers[AM_DEVICE_FAILED] =
        (struct am_handler){.header_size = fin_size, .handle = handle_failed};
    am_handlers[AM_DEVICE_RECALL] =
        (struct am_handler){.header_size = fin_size, .may_be_lost = true, .handle = handle_recall};
}
