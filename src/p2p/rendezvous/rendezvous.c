#include "p2p/rendezvous/rendezvous.h"

#include "memory/huge_pages.h"
#include "p2p/device/pipeline.h"
#include "p2p/device/protocol.h"
#include "p2p/peer/own_rails.h"
#include "p2p/protocol.h"
#include "p2p/rendezvous/rdma_pipeline.h"
#include "p2p/rendezvous/self.h"
#include "p2p/rendezvous/stream.h"

#include <stdlib.h>
#include <string.h>

/* A shorter message is likely to be read while a core's own cache still holds it. */
enum { OUTGROWS_CACHE = 2 * MIB };

/* So many bytes of messages at once are likely to stay in the last-level cache, or not to. */
enum { FITS_LAST_CACHE = 8 * MIB, OUTGROWS_LAST_CACHE = 16 * MIB };

/* Valgrind cannot see what another process or a NIC writes, and would call it uninitialised. */
static bool is_under_valgrind;

uint64_t rendezvous_address(const struct transfer *transfer)
{
    bool possible = transfer_is_contiguous(transfer) && transfer->peer->rails[0]->remote_limit > 0;
    return possible ? (uintptr_t)datatype_start(transfer->type, transfer->buffer) : 0;
}

static bool may_go_directly(const struct transfer *transfer)
{
    return !is_under_valgrind && rendezvous_address(transfer) && peer_has_rail_up(transfer->peer) &&
           (size_t)transfer->capacity >= MAX(transfer->peer->rails[0]->remote_threshold, 2);
}

static bool needs_registration(const struct transfer *transfer)
{
    return transfer->peer->rails[0]->traits & WEFT_NEEDS_REGISTRATION;
}

static enum copy_class copy_class_of(const struct transfer *transfer)
{
    if (transfer->capacity < OUTGROWS_CACHE)
        return FITS_CACHE;
    return huge_pages_contain(rendezvous_address(transfer)) ? LONG_IN_HUGE_PAGES
                                                            : LONG_IN_SMALL_PAGES;
}

int rendezvous_send_cts(struct transfer *transfer, uint64_t send_id, int64_t offset, int64_t size,
                        uint64_t address)
{
    struct cts_header cts = {send_id, transfer->id, offset, size, address};
    return am_send(transfer->peer, AM_CTS, &cts, NULL, 0);
}

/* The copying is done by CPUs, so each side does half. */
static int copy_in_halves(struct transfer *transfer, uint64_t send_id, uint64_t send_address)
{
    int64_t half = transfer->capacity / 2;
    TRY(rendezvous_send_cts(transfer, send_id, half, transfer->capacity - half,
                            rendezvous_address(transfer)));
    return stream_start(transfer, &(struct stream_range){BY_GET, send_id, send_address, 0, half});
}

static int request_data(struct transfer *transfer, uint64_t send_id, uint64_t send_address)
{
    if (UNLIKELY(is_on_device(transfer->buffer))) {
        TRY(transfer->peer->error); /* its transfers may have been failed already */
        device_pull(transfer, send_id, send_address);
        return 0;
    }
    bool direct = send_address && !is_on_device((void *)send_address) &&
                  may_go_directly(transfer) &&
                  (!needs_registration(transfer) || peer_may_use_rkeys(transfer->peer));
    if (direct && needs_registration(transfer))
        return rdma_pipeline_pull(transfer, send_id);
    /* A single copy ends sooner, as two CPUs share it, but takes no less of their time. */
    if (direct && !this_job.oversubscribed) {
        transfer->copy_class = copy_class_of(transfer);
        transfer->trial = autotuner_begin(&transfer->peer->single_copy[transfer->copy_class]);
    }
    if (transfer->trial.special)
        return copy_in_halves(transfer, send_id, send_address);
    return rendezvous_send_cts(transfer, send_id, 0, transfer->capacity, 0);
}

void rendezvous_pull(struct transfer *transfer, uint64_t send_id, uint64_t send_address)
{
    struct weft_peer *peer = transfer->peer;
    if (peer_is_self(peer)) {
        self_pull(transfer, send_id);
        return;
    }
    int error = 0;
    bool wants_data = transfer->capacity > 0;
    if (transfer->capacity < transfer->size || transfer->size == 0)
        error = send_fin(peer, AM_RECEIVER_FIN, send_id, transfer->size - transfer->capacity);
    if (!error && wants_data)
        error = request_data(transfer, send_id, send_address);
    if (error) {
        peer_fail(peer, error);
        transfer->error = error;
    }
    if (error || !wants_data)
        transfer_finish(transfer);
}

static int handle_cts(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    const struct cts_header *cts = header;
    struct transfer *transfer = transfer_find(peer, cts->send_id, true);
    if (!transfer || transfer->piece || cts->size == 0 ||
        !transfer_covers(transfer, cts->offset, cts->size))
        return am_malformed(peer, "a CTS without an RTS");
    if (UNLIKELY(is_on_device(transfer->buffer))) {
        device_pipeline_start(transfer, cts->receive_id, ROUTE_FRAMES, cts->offset, cts->size);
        return 0;
    }
    bool put = cts->address && rendezvous_address(transfer);
    return stream_start(transfer, &(struct stream_range){put ? BY_PUT : BY_FRAMES, cts->receive_id,
                                                         cts->address, cts->offset, cts->size});
}

/* NULL unless the data was asked for. */
static struct transfer *destination(const struct weft_peer *peer, const struct data_header *header,
                                    size_t size)
{
    struct transfer *transfer = transfer_find(peer, header->receive_id, false);
    return transfer && transfer != peer->fragmented && size > 0 &&
                   !is_on_device(transfer->buffer) &&
                   transfer_covers(transfer, header->offset, (int64_t)size)
               ? transfer
               : NULL;
}

/* Takes the other transfers of a burst to be as long as this one. Those that have ended count too,
 * as the program has yet to read them. */
static bool has_more_under_way(const struct transfer *transfer, int64_t bytes)
{
    return transfer->capacity > bytes / (int64_t)transfer->peer->messaging->burst_transfers;
}

/* Whether data that a CPU copies from a frame may be quicker with non-temporal stores. Timing alone
 * cannot tell: once they have emptied the caches, ordinary stores look slow too. */
static bool may_bypass_caches(const struct transfer *transfer, size_t size)
{
    return transfer_is_contiguous(transfer) && transfer->capacity >= OUTGROWS_CACHE &&
           size >= SHORTEST_ADAPTIVE_COPY && has_more_under_way(transfer, FITS_LAST_CACHE);
}

static int handle_data(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    struct transfer *transfer = destination(peer, header, size);
    if (!transfer)
        return am_malformed(peer, "data that was not asked for");
    int64_t offset = ((const struct data_header *)header)->offset;
    if (may_bypass_caches(transfer, size))
        copy_adaptively(&peer->messaging->storing,
                        has_more_under_way(transfer, OUTGROWS_LAST_CACHE) ? HUGE_PROGRAM_BUFFER
                                                                          : PROGRAM_BUFFER,
                        datatype_start(transfer->type, transfer->buffer) + offset, data, size);
    else
        datatype_unpack(transfer->type, transfer->buffer, offset, data, (int64_t)size);
    transfer_account(transfer, (int64_t)size);
    return 0;
}

static void *place_data(struct weft_peer *peer, const void *header, size_t size)
{
    struct transfer *transfer = destination(peer, header, size);
    if (!transfer || !transfer_is_contiguous(transfer) ||
        (peer_shares_memory(peer) && may_bypass_caches(transfer, size)))
        return NULL;
    return datatype_start(transfer->type, transfer->buffer) +
           ((const struct data_header *)header)->offset;
}

static bool unpack_data_part(struct weft_peer *peer, const void *header,
                             const struct shm_frame_part *part)
{
    struct transfer *transfer = destination(peer, header, part->frame_size);
    if (!transfer || transfer_is_contiguous(transfer) ||
        !datatype_suits_short_steps(transfer->type, transfer->capacity))
        return false;
    int64_t offset = ((const struct data_header *)header)->offset + (int64_t)part->offset;
    datatype_unpack(transfer->type, transfer->buffer, offset, part->data, (int64_t)part->size);
    return true;
}

static void data_placed(struct weft_peer *peer, const void *header, size_t size)
{
    struct transfer *transfer = destination(peer, header, size);
    if (transfer)
        transfer_account(transfer, (int64_t)size);
}

static int account(struct weft_peer *peer, const struct fin_header *fin, bool outbound)
{
    struct transfer *transfer = transfer_find(peer, fin->id, outbound);
    if (!transfer || transfer == peer->fragmented ||
        !transfer_covers(transfer, transfer->first_offset, fin->size))
        return am_malformed(peer, "a FIN for data that was not under way");
    transfer_account(transfer, fin->size);
    return 0;
}

static int handle_receiver_fin(struct weft_peer *peer, const void *header, const void *data,
                               size_t size)
{
    (void)data, (void)size;
    return account(peer, header, true);
}

static int handle_sender_fin(struct weft_peer *peer, const void *header, const void *data,
                             size_t size)
{
    (void)data, (void)size;
    return account(peer, header, false);
}

void rendezvous_start(void)
{
    const char *preloads = getenv("LD_PRELOAD");
    is_under_valgrind = preloads && strstr(preloads, "vgpreload_memcheck");
    am_handlers[AM_CTS] = (struct am_handler){
        .header_size = sizeof(struct cts_header), .per_vci = true, .handle = handle_cts};
    am_handlers[AM_DATA] = (struct am_handler){.header_size = sizeof(struct data_header),
                                               .per_vci = true,
                                               .handle = handle_data,
                                               .place = place_data,
                                               .unpack_part = unpack_data_part,
                                               .placed = data_placed};
    am_handlers[AM_RECEIVER_FIN] = (struct am_handler){
        .header_size = sizeof(struct fin_header), .per_vci = true, .handle = handle_receiver_fin};
    am_handlers[AM_SENDER_FIN] = (struct am_handler){
        .header_size = sizeof(struct fin_header), .per_vci = true, .handle = handle_sender_fin};
}
