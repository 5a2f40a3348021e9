/* Sends in standard, synchronous and ready mode. */
#include "base/counter.h"
#include "p2p/calls.h"
#include "p2p/comm_failure.h"
#include "p2p/credit.h"
#include "p2p/message.h"
#include "p2p/operation.h"
#include "p2p/rendezvous.h"
#include "p2p/self.h"
#include "transport/shm/ring.h"

/* A send on its way through this file. */
struct send {
    struct weft_peer *peer;
    struct envelope envelope;
    struct payload payload;
    unsigned flags;
};

static unsigned hints_of(unsigned flags)
{
    return flags & SEND_MORE ? WEFT_MORE : 0;
}

static ALWAYS_INLINE void write_envelope(const struct send *send, struct envelope *envelope)
{
    *envelope = send->envelope;
    envelope->sequence = send->peer->next_sequence++;
}

/* A message that fits one cell of a shared-memory ring is written there without a call. */
static ALWAYS_INLINE bool write_to_ring(const struct send *send, struct weft_endpoint *rail)
{
    const struct payload *payload = &send->payload;
    if (UNLIKELY(rail->transport != &shm_transport || !payload->type->contiguous))
        return false;
    struct cell *cell = ring_reserve_cell(rail, sizeof(struct envelope), payload->size);
    if (UNLIKELY(!cell))
        return false;
    write_envelope(send, (struct envelope *)cell->header);
    copy_bytes(cell->bytes + sizeof(struct envelope),
               datatype_start(payload->type, payload->buffer), payload->size);
    ring_publish(rail, cell, AM_EAGER);
    return true;
}

static NOINLINE bool write_to_transport(struct send send, struct weft_endpoint *rail)
{
    struct weft_frame frame;
    size_t size = send.payload.size;
    if (size > rail->frame_limit ||
        rail->transport->reserve(rail, sizeof(struct envelope), size, &frame) != WEFT_DONE)
        return false;
    write_envelope(&send, frame.header);
    am_fill(rail, &send.payload, frame.data);
    am_commit(rail, AM_EAGER, hints_of(send.flags));
    return true;
}

/* The fast path: the whole message leaves in one frame, now. */
static ALWAYS_INLINE bool send_at_once(const struct send *send)
{
    struct weft_peer *peer = send->peer;
    struct weft_endpoint *rail = peer->rails[0];
    int64_t price = credit_price((int64_t)send->payload.size);
    if (UNLIKELY(send->flags & SEND_SYNCHRONOUS || send->payload.size > rail->eager_limit ||
                 peer->credit < price || am_has_backlog(peer)))
        return false;
    if (UNLIKELY(!write_to_ring(send, rail)) && !write_to_transport(*send, rail))
        return false;
    peer->credit -= price;
    return true;
}

/* The other fast path: a send to self whose receive is posted. */
static ALWAYS_INLINE bool copy_to_posted(const struct send *send)
{
    struct match_queues *queues = envelope_queues(&send->envelope);
    const struct payload *payload = &send->payload;
    int source = send->envelope.source, tag = send->envelope.tag;
    struct request *receive = LIKELY(queues) ? match_take_posted(queues, source, tag) : NULL;
    if (!receive)
        return false;
    metadata_matched_on_arrival(send->peer, &send->envelope, receive, (int64_t)payload->size);
    int error = receive_accept(receive, source, tag, (int64_t)payload->size);
    int64_t size = receive->status.bytes;
    if (LIKELY(size <= CACHE_LINE && payload->type->contiguous && receive->type->contiguous))
        copy_bytes(datatype_start(receive->type, receive->buffer),
                   datatype_start(payload->type, payload->buffer), (size_t)size);
    else
        self_copy(send->peer, payload->type, payload->buffer, receive->type, receive->buffer, size);
    request_complete(receive, error);
    return true;
}

static int send_following(const struct send *send)
{
    struct payload piece = send->payload;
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

static int announce(const struct send *send, struct announcement *announcement)
{
    struct weft_peer *peer = send->peer;
    if (peer_is_self(peer))
        return message_announced(peer, announcement);
    bool data_next = announcement->flags & DATA_FOLLOWS && announcement->size > 0;
    TRY(am_send(peer, AM_RTS, announcement, NULL, data_next ? WEFT_MORE : 0));
    if (!(announcement->flags & DATA_FOLLOWS))
        return 0;
    peer->credit -= credit_price(announcement->size);
    int error = send_following(send);
    if (error)
        peer_fail(peer, error); /* it has half a message */
    return error;
}

/* The request completes when the receiver has answered for every byte. */
static int announce_and_await(const struct send *send, struct announcement *announcement,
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
                                           .size = announcement->size,
                                           .room = announcement->size,
                                           .remaining = announcement->size},
                        &transfer));
    announcement->send_id = transfer->id;
    announcement->address = rendezvous_address(transfer);
    counters.rendezvous_messages++;
    int error = announce(send, announcement);
    if (error)
        transfer_abandon(transfer);
    return error;
}

/* The send is complete afterwards, though its frames may be in the backlog. */
static int send_eagerly(struct send *send, struct announcement *announcement)
{
    struct weft_peer *peer = send->peer;
    if (peer_is_self(peer))
        return message_store(peer, envelope_queues(&send->envelope), &send->envelope,
                             &send->payload, 0);
    if (send->payload.size > peer->rails[0]->frame_limit)
        return announce(send, announcement);
    TRY(am_send(peer, AM_EAGER, &send->envelope, &send->payload, hints_of(send->flags)));
    peer->credit -= credit_price(announcement->size);
    return 0;
}

static NOINLINE int send_slowly(struct send send, struct comm *comm, int rank,
                                struct request *request)
{
    request->comm = comm;
    request->rank = rank;
    request->tag = send.envelope.tag;
    request->channel = envelope_channel(&send.envelope);
    request->transfer = NULL;
    const struct weft_peer *peer = send.peer;
    struct announcement announcement = {send.envelope, .size = (int64_t)send.payload.size};
    bool synchronous = send.flags & SEND_SYNCHRONOUS;
    bool is_short = send.payload.size <= peer->rails[0]->eager_limit;
    bool eager = is_short && (peer_is_self(peer) ? !synchronous
                                                 : peer->credit >= credit_price(announcement.size));
    announcement.flags = eager ? DATA_FOLLOWS : is_short && !synchronous ? MAY_FETCH : 0;
    if (!eager || synchronous)
        return announce_and_await(&send, &announcement, request);
    TRY(send_eagerly(&send, &announcement));
    request_complete(request, 0);
    return 0;
}

static ALWAYS_INLINE int describe(struct send *send, const void *buffer, int64_t count,
                                  const struct datatype *type, int rank, int tag,
                                  const struct comm *comm, enum channel channel, unsigned flags)
{
    int64_t size;
    struct weft_peer *peer;
    TRY(channel_error(comm, channel));
    TRY(message_size(count, type, &size));
    TRY(peer_get(group_process(comm->remote_group, rank), &peer));
    traffic_count(&status_page.sent, (uint64_t)size);
    *send = (struct send){
        peer, envelope_for(comm, channel, rank, tag), {type, buffer, 0, (size_t)size}, flags};
    return 0;
}

static ALWAYS_INLINE bool send_quickly(const struct send *send)
{
    return peer_is_self(send->peer) ? copy_to_posted(send) : send_at_once(send);
}

static ALWAYS_INLINE int start_send(const void *buffer, int64_t count, struct datatype *type,
                                    int rank, int tag, struct comm *comm, enum channel channel,
                                    unsigned flags, struct request *request)
{
    struct send send;
    if (LIKELY(rank != WEFT_PROC_NULL)) {
        TRY(describe(&send, buffer, count, type, rank, tag, comm, channel, flags));
        if (UNLIKELY(!send_quickly(&send)))
            return send_slowly(send, comm, rank, request);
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

static NOINLINE int send_and_wait(struct send send, struct datatype *type, struct comm *comm,
                                  int rank)
{
    struct request request;
    request_prepare(&request);
    bool was_clear = !am_has_backlog(send.peer);
    TRY(send_slowly(send, comm, rank, &request));
    if (!request.complete && send.flags & SEND_SYNCHRONOUS)
        request.transfer->on_refusal = REFUSAL_FAILS;
    if (request.complete && am_has_backlog(send.peer)) {
        /* A receiver that is only behind will soon make room. One that computes is not waited for.
         */
        if (was_clear)
            progress_spin(has_no_backlog, send.peer);
        else
            progress_poll(false);
        return request_wait(&request);
    }
    return wait_holding(&request, type, comm);
}

static ALWAYS_INLINE int send_blocking(const void *buffer, int64_t count, struct datatype *type,
                                       int rank, int tag, struct comm *comm, enum channel channel,
                                       unsigned flags)
{
    struct send send;
    if (UNLIKELY(rank == WEFT_PROC_NULL))
        return 0;
    TRY(describe(&send, buffer, count, type, rank, tag, comm, channel, flags));
    return LIKELY(send_quickly(&send)) ? 0 : send_and_wait(send, type, comm, rank);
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
    return operation_hand_over(request, error, result);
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
