/* Sends in standard, synchronous and ready mode. */
#include "p2p/send.h"

#include "accelerator/device.h"
#include "p2p/calls.h"
#include "p2p/comm_failure.h"
#include "p2p/device/protocol.h"
#include "p2p/matching/credit.h"
#include "p2p/matching/message.h"
#include "p2p/rendezvous/offer.h"
#include "p2p/rendezvous/rendezvous.h"
#include "p2p/rendezvous/self.h"
#include "p2p/request/operation.h"
#include "transport/shm/ring.h"

#include <assert.h>

/* A send on its way through this file. */
struct send_arguments {
    struct weft_peer *peer;
    struct match_header envelope;
    struct am_payload payload;
    unsigned flags;
};

static unsigned hints_of(unsigned flags)
{
    return flags & SEND_MORE ? WEFT_MORE : 0;
}

static ALWAYS_INLINE void write_envelope(const struct send_arguments *send,
                                         struct match_header *envelope)
{
    *envelope = send->envelope;
    envelope->sequence = send->peer->next_sequence++;
}

/* A message that fits one cell of a shared-memory ring is written there without a call. */
static ALWAYS_INLINE bool write_to_ring(const struct send_arguments *send,
                                        struct weft_endpoint *rail)
{
    const struct am_payload *payload = &send->payload;
    if (UNLIKELY(rail->transport != &shm_transport ||
                 !datatype_is_contiguous(payload->type, (int64_t)payload->size)))
        return false;
    struct shm_cell *cell = shm_ring_reserve_cell(rail, sizeof(struct match_header), payload->size);
    if (UNLIKELY(!cell))
        return false;
    write_envelope(send, (struct match_header *)cell->header);
    copy_bytes(cell->bytes + sizeof(struct match_header),
               datatype_start(payload->type, payload->buffer), payload->size);
    shm_ring_publish(rail, cell, AM_EAGER | send->peer->vci_in_kind);
    return true;
}

static NOINLINE bool write_to_transport(struct send_arguments send, struct weft_endpoint *rail)
{
    struct weft_frame frame;
    size_t size = send.payload.size;
    if (size > rail->frame_limit ||
        rail->transport->reserve(rail, sizeof(struct match_header), size, &frame) != WEFT_DONE)
        return false;
    write_envelope(&send, frame.header);
    am_fill(rail, &send.payload, frame.data);
    am_commit(send.peer, rail, AM_EAGER, hints_of(send.flags));
    return true;
}

/* The fast path: the whole message leaves in one frame, now. */
static ALWAYS_INLINE bool send_in_one_frame(const struct send_arguments *send)
{
    struct weft_peer *peer = send->peer;
    struct weft_endpoint *rail = peer->rails[0];
    int64_t cost = credit_cost((int64_t)send->payload.size);
    if (UNLIKELY(send->flags & SEND_SYNCHRONOUS || send->payload.size > rail->eager_limit ||
                 peer->credit < cost || am_has_backlog(peer)))
        return false;
    if (UNLIKELY(!write_to_ring(send, rail)) && !write_to_transport(*send, rail))
        return false;
    peer->credit -= cost;
    return true;
}

/* The other fast path: a send to self whose receive is posted. */
static ALWAYS_INLINE bool copy_to_posted(const struct send_arguments *send)
{
    struct match_queues *queues = envelope_queues(&send->envelope);
    const struct am_payload *payload = &send->payload;
    int source = send->envelope.source, tag = send->envelope.tag;
    struct request *receive = LIKELY(queues) ? match_take_posted(queues, source, tag) : NULL;
    if (!receive)
        return false;
    metadata_matched_on_arrival(send->peer, &send->envelope, receive, (int64_t)payload->size);
    int error = receive_set_status(receive, source, tag, (int64_t)payload->size);
    int64_t size = receive->status.bytes;
    if (LIKELY(size <= CACHE_LINE && payload->type->contiguous && receive->type->contiguous))
        copy_bytes(datatype_start(receive->type, receive->buffer),
                   datatype_start(payload->type, payload->buffer), (size_t)size);
    else
        self_copy(send->peer, payload->type, payload->buffer, receive->type, receive->buffer, size);
    request_complete(receive, error);
    return true;
}

static int send_fragments(const struct send_arguments *send)
{
    struct am_payload piece = send->payload;
    size_t limit = send->peer->rails[0]->frame_limit;
    for (size_t left = piece.size; left > 0; left -= piece.size) {
        uint32_t sequence;
        piece.size = am_piece_size(left, limit);
        TRY(am_send(send->peer, AM_EAGER_FRAGMENT, &sequence, &piece,
                    piece.size < left ? WEFT_MORE : hints_of(send->flags)));
        piece.offset += (int64_t)piece.size;
    }
    return 0;
}

static int send_rts(const struct send_arguments *send, struct rts_header *rts)
{
    struct weft_peer *peer = send->peer;
    if (peer_is_self(peer))
        return message_handle_rts(peer, rts);
    if (!(rts->flags & DATA_FOLLOWS))
        return am_send(peer, AM_RTS, rts, NULL, hints_of(send->flags));
    /* Longer data gains more from frames that the receiver can place as they come. */
    bool is_whole = send->payload.size <= MIN(peer->rails[0]->frame_limit, SHM_PIPELINE_THRESHOLD);
    TRY(am_send(peer, AM_RTS, rts, is_whole ? &send->payload : NULL,
                is_whole ? hints_of(send->flags) : WEFT_MORE));
    peer->credit -= credit_cost(rts->size);
    int error = is_whole ? 0 : send_fragments(send);
    if (error)
        peer_fail(peer, error); /* it has half a message */
    return error;
}

/* The request completes when the receiver has answered for every byte. */
static int start_rendezvous(const struct send_arguments *send, struct rts_header *rts,
                            struct request *request)
{
    struct transfer *transfer;
    enum on_refusal on_refusal =
        send->flags & SEND_SYNCHRONOUS ? REFUSAL_LEAVES_PENDING : REFUSAL_COMPLETES;
    TRY(transfer_create(&(struct transfer){.peer = send->peer,
                                           .outbound = true,
                                           .on_refusal = on_refusal,
                                           .request = request,
                                           .type = send->payload.type,
                                           .buffer = (void *)send->payload.buffer,
                                           .size = rts->size,
                                           .capacity = rts->size,
                                           .remaining = rts->size},
                        &transfer));
    rts->send_id = transfer->id;
    rts->address = UNLIKELY(is_on_device(transfer->buffer)) ? device_rts_address(transfer)
                                                            : rendezvous_address(transfer);
    held_counters()->rendezvous_messages++;
    int error = offer_send(transfer, rts) ? 0 : send_rts(send, rts);
    if (error)
        transfer_abandon(transfer);
    return error;
}

/* The send is complete afterwards, though its frames may be in the backlog. */
static int send_eagerly(struct send_arguments *send, struct rts_header *rts)
{
    struct weft_peer *peer = send->peer;
    if (peer_is_self(peer))
        return message_store(peer, envelope_queues(&send->envelope), &send->envelope,
                             &send->payload, 0, 0);
    if (send->payload.size > peer->rails[0]->frame_limit)
        return send_rts(send, rts);
    TRY(am_send(peer, AM_EAGER, &send->envelope, &send->payload, hints_of(send->flags)));
    peer->credit -= credit_cost(rts->size);
    return 0;
}

static bool may_send_eagerly(const struct weft_peer *peer, size_t size)
{
    return size <= peer->rails[0]->eager_limit &&
           (peer_is_self(peer) ? !devices_are_in_use()
                               : peer->credit >= credit_cost((int64_t)size));
}

bool send_completes_at_once(const void *buffer, int64_t size, int rank, const struct comm *comm)
{
    if (rank == WEFT_PROC_NULL)
        return true;
    const struct weft_peer *peer =
        comm->spread ? NULL : peer_find(comm->vci, group_process(comm->remote_group, rank));
    return peer && !peer_is_self(peer) && !is_on_device(buffer) &&
           may_send_eagerly(peer, (size_t)size);
}

/* Where ranks share CPUs, waiting for a CTS costs two context switches. That is more than the copy
 * of a message of moderate size that comes before its receive. The send still waits for that. */
static bool skips_cts(const struct weft_peer *peer, int64_t size)
{
    enum { LONGEST_WITHOUT_CTS = 4 }; /* eager limits */
    return this_job.oversubscribed && !peer_is_self(peer) && peer_shares_memory(peer) &&
           (size_t)size <= LONGEST_WITHOUT_CTS * peer->rails[0]->eager_limit && size <= INT32_MAX &&
           peer->credit >= 2 * credit_cost(size);
}

static NOINLINE int send_slow(struct send_arguments send, struct comm *comm, int rank,
                              struct request *request)
{
    request->comm = comm;
    request->rank = rank;
    request->tag = send.envelope.tag;
    request->channel = envelope_channel(&send.envelope);
    request->transfer = NULL;
    const struct weft_peer *peer = send.peer;
    struct rts_header rts = {send.envelope, .size = (int64_t)send.payload.size};
    bool synchronous = send.flags & SEND_SYNCHRONOUS;
    bool is_short = send.payload.size <= peer->rails[0]->eager_limit;
    bool from_device = is_on_device(send.payload.buffer);
    bool eager = !from_device && may_send_eagerly(peer, send.payload.size) &&
                 !(synchronous && peer_is_self(peer));
    bool has_data = eager || (!is_short && !from_device && skips_cts(peer, rts.size));
    rts.flags = has_data ? DATA_FOLLOWS : is_short && !synchronous ? MAY_FETCH : 0;
    rts.flags |= from_device ? FROM_DEVICE : 0;
    if (!eager || synchronous)
        return start_rendezvous(&send, &rts, request);
    TRY(send_eagerly(&send, &rts));
    request_complete(request, 0);
    return 0;
}

static ALWAYS_INLINE int prepare_send(struct send_arguments *send, const void *buffer,
                                      int64_t count, const struct datatype *type, int rank, int tag,
                                      const struct comm *comm, enum channel channel, unsigned flags)
{
    assert(vci_is_held(comm->vci));
    assert(rank >= 0 && rank < comm->remote_size);
    int64_t size;
    struct weft_peer *peer;
    TRY(channel_error(comm, channel));
    TRY(message_size(count, type, &size));
    TRY(peer_get_on(comm->vci, group_process(comm->remote_group, rank), &peer));
    message_totals_add(&progress_held()->messages.sent, (uint64_t)size);
    *send = (struct send_arguments){
        peer, envelope_for(comm, channel, rank, tag), {type, buffer, 0, (size_t)size}, flags};
    return 0;
}

/* A CPU cannot copy a message to self if the receive's buffer may be on a device. */
static ALWAYS_INLINE bool send_fast(const struct send_arguments *send)
{
    if (peer_is_self(send->peer))
        return LIKELY(!devices_are_in_use()) && copy_to_posted(send);
    return LIKELY(!is_on_device(send->payload.buffer)) && send_in_one_frame(send);
}

static ALWAYS_INLINE int start_send(const void *buffer, int64_t count, struct datatype *type,
                                    int rank, int tag, struct comm *comm, enum channel channel,
                                    unsigned flags, struct request *request)
{
    struct send_arguments send;
    if (LIKELY(rank != WEFT_PROC_NULL)) {
        TRY(prepare_send(&send, buffer, count, type, rank, tag, comm, channel, flags));
        if (UNLIKELY(!send_fast(&send)))
            return send_slow(send, comm, rank, request);
    }
    request_complete(request, 0);
    return 0;
}

int p2p_start_send(const void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                   struct comm *comm, enum channel channel, unsigned flags, struct request *request)
{
    return start_send(buffer, count, type, rank, tag, comm, channel, flags, request);
}

static bool has_no_backlog(void *peer)
{
    return !am_has_backlog(peer);
}

static NOINLINE int send_and_wait(struct send_arguments send, struct datatype *type,
                                  struct comm *comm, int rank)
{
    struct request request;
    request_prepare(&request);
    bool had_no_backlog = !am_has_backlog(send.peer);
    TRY(send_slow(send, comm, rank, &request));
    if (!request.complete && send.flags & SEND_SYNCHRONOUS)
        request.transfer->on_refusal = REFUSAL_FAILS;
    if (request.complete && am_has_backlog(send.peer)) {
        /* A receiver that is only behind will soon make room. One that computes is not waited for.
         */
        if (had_no_backlog)
            progress_spin(has_no_backlog, send.peer);
        else
            progress_poll(false);
        return request_wait(&request);
    }
    return operation_wait(&request, type, comm);
}

static ALWAYS_INLINE int send_blocking(const void *buffer, int64_t count, struct datatype *type,
                                       int rank, int tag, struct comm *comm, enum channel channel,
                                       unsigned flags)
{
    struct send_arguments send;
    if (UNLIKELY(rank == WEFT_PROC_NULL))
        return 0;
    TRY(prepare_send(&send, buffer, count, type, rank, tag, comm, channel, flags));
    return LIKELY(send_fast(&send)) ? 0 : send_and_wait(send, type, comm, rank);
}

int p2p_send(const void *buffer, int64_t count, struct datatype *type, int rank, int tag,
             struct comm *comm, enum channel channel, unsigned flags)
{
    return send_blocking(buffer, count, type, rank, tag, comm, channel, flags);
}

int weft_send(const void *buf, int64_t count, struct datatype *datatype, int dest, int tag,
              struct comm *comm)
{
    return send_blocking(buf, count, datatype, dest, tag, comm, CHANNEL_USER, 0);
}

int weft_ssend(const void *buf, int64_t count, struct datatype *datatype, int dest, int tag,
               struct comm *comm)
{
    return p2p_send(buf, count, datatype, dest, tag, comm, CHANNEL_USER, SEND_SYNCHRONOUS);
}

static const struct request_class send_class = {.cancel = p2p_cancel_send,
                                                .release = operation_release};

static ALWAYS_INLINE int send_nonblocking(const void *buffer, int64_t count, struct datatype *type,
                                          int rank, int tag, struct comm *comm, unsigned flags,
                                          struct request **result)
{
    struct request *request;
    TRY(operation_create(&send_class, comm, type, &request));
    int error = start_send(buffer, count, type, rank, tag, comm, CHANNEL_USER, flags, request);
    return operation_return_request(request, error, result);
}

int weft_isend(const void *buf, int64_t count, struct datatype *datatype, int dest, int tag,
               struct comm *comm, struct request **request)
{
    return send_nonblocking(buf, count, datatype, dest, tag, comm, SEND_MORE, request);
}

int weft_issend(const void *buf, int64_t count, struct datatype *datatype, int dest, int tag,
                struct comm *comm, struct request **request)
{
    return send_nonblocking(buf, count, datatype, dest, tag, comm, SEND_SYNCHRONOUS, request);
}
