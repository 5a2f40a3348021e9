#include "p2p/message.h"

#include "base/counter.h"
#include "p2p/credit.h"
#include "p2p/rendezvous.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static struct pool pool = {.item_size = sizeof(struct message), .initial = 32, .increment = 256};
static int64_t stored_bytes; /* in unexpected messages, with their overhead */

static bool refusing; /* the program will post no more receives */

struct metadata_hooks metadata_hooks;

int truncation_error(const struct request *request, int64_t size)
{
    const char *advice = request->channel == CHANNEL_USER
                             ? "receive with a larger count, or send less"
                             : "make the ranks' counts and types agree";
    char tag[32] = "";
    if (request->channel == CHANNEL_USER)
        snprintf(tag, sizeof tag, " with tag %d", request->status.tag);
    return fail(WEFT_ERR_TRUNCATE,
                "the message from rank %d%s has %" PRId64 " bytes, but count = %" PRId64
                " allows only %" PRId64 " bytes; %s",
                request->status.source, tag, size,
                request->type->size ? request->size / request->type->size : 0, request->size,
                advice);
}

static ALWAYS_INLINE void receive_bytes(struct request *request, int source, int tag,
                                        const void *data, int64_t size)
{
    int error = receive_accept(request, source, tag, size);
    const struct datatype *type = request->type;
    if (LIKELY(type->contiguous))
        copy_bytes(datatype_start(type, request->buffer), data, (size_t)request->status.bytes);
    else
        datatype_unpack(type, request->buffer, 0, data, request->status.bytes);
    request_complete(request, error);
}

static struct message *create(struct weft_peer *peer, const struct envelope *envelope, int64_t size)
{
    struct message *message = pool_take(&pool);
    if (!message)
        return NULL;
    /* The records of a deep queue have left the nearest caches. */
    for (size_t at = 0; pool.free && at < sizeof *message; at += CACHE_LINE)
        prefetch_to_write((char *)pool.free + at);
    message->arrival.source = envelope->source;
    message->arrival.tag = envelope->tag;
    message->peer = peer;
    message->size = size;
    message->stamp = metadata_of(peer, envelope);
    message->data = NULL;
    message->send_id = 0;
    message->credit = 0;
    message->filling = message->dropped = false;
    message->error = 0;
    message->claimant = NULL;
    return message;
}

static void settle_stamp(struct message *message, const struct request *receive)
{
    metadata_matched(message->peer, message->stamp, receive, message->arrival.tag, message->size);
    message->stamp.sender_info = NULL;
}

static bool make_room(struct message *message)
{
    message->data =
        message->size <= MESSAGE_INLINE_SIZE ? message->inline_data : malloc((size_t)message->size);
    if (message->data)
        stored_bytes += credit_price(message->size);
    return message->data != NULL;
}

void message_free(struct message *message)
{
    credit_repay(message->peer, message->credit);
    if (message->data)
        stored_bytes -= credit_price(message->size);
    if (message->data != message->inline_data)
        free(message->data);
    pool_give(&pool, message);
}

static int refuse(struct message *message)
{
    if (message)
        message_free(message);
    return fail_no_memory("a message that has no receive yet");
}

int message_store(struct weft_peer *peer, struct match_queues *queues,
                  const struct envelope *envelope, const struct payload *payload, int64_t credit)
{
    struct message *message = create(peer, envelope, (int64_t)payload->size);
    if (!message || !make_room(message))
        return refuse(message);
    if (UNLIKELY(refusing))
        settle_stamp(message, NULL);
    message->credit = credit;
    payload_pack(payload, message->data);
    match_add_unexpected(queues, &message->arrival);
    counters.unexpected_messages++;
    return 0;
}

static int handle_eager(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    const struct envelope *envelope = header;
    struct match_queues *queues = envelope_queues(envelope);
    int64_t credit = credit_price((int64_t)size);
    if (LIKELY(queues)) {
        struct request *request = match_take_posted(queues, envelope->source, envelope->tag);
        if (UNLIKELY(!request))
            return message_store(peer, queues, envelope,
                                 &(struct payload){.buffer = data, .size = size}, credit);
        metadata_matched_on_arrival(peer, envelope, request, (int64_t)size);
        receive_bytes(request, envelope->source, envelope->tag, data, (int64_t)size);
    } else {
        metadata_matched_on_arrival(peer, envelope, NULL, (int64_t)size);
    }
    credit_repay(peer, credit);
    return 0;
}

static void *place_eager(struct weft_peer *peer, const void *header, size_t size)
{
    struct request *request = peer->landing ? NULL : receive_first_in_line(header, size);
    if (!request)
        return NULL;
    /* Should the peer die now, the status says who it was. */
    const struct envelope *envelope = header;
    request->status.source = envelope->source;
    request->status.tag = envelope->tag;
    peer->landing = request;
    return datatype_start(request->type, request->buffer);
}

static void eager_placed(struct weft_peer *peer, const void *header, size_t size)
{
    struct request *request = peer->landing;
    peer->landing = NULL;
    receive_complete(peer, request, header, size);
}

/* Tells a sender that waits that it need not send anything (more): TAKEN or REFUSED. */
static void release_sender(struct weft_peer *peer, uint8_t kind, uint64_t send_id, int64_t size)
{
    int error = send_id ? send_receipt(peer, kind, send_id, size) : 0;
    if (error)
        peer_fail(peer, error);
}

/* An inbound transfer into the request's buffer, or into nothing. */
static int transfer_to(struct request *request, struct weft_peer *peer, int source, int tag,
                       int64_t size, struct transfer **transfer)
{
    struct transfer shape = {.peer = peer, .request = request, .size = size};
    if (request) {
        shape.error = receive_accept(request, source, tag, size);
        shape.type = request->type;
        shape.buffer = request->buffer;
        shape.room = shape.remaining = request->status.bytes;
    }
    int error = transfer_create(&shape, transfer);
    if (error && request)
        request_complete(request, error);
    return error;
}

static int transfer_to_message(struct message *message, struct transfer **transfer)
{
    int64_t size = message->size;
    TRY(transfer_create(&(struct transfer){.peer = message->peer,
                                           .message = message,
                                           .type = datatype_predefined(WEFT_BYTE),
                                           .buffer = message->data,
                                           .size = size,
                                           .room = size,
                                           .remaining = size},
                        transfer));
    message->filling = true;
    return 0;
}

static void expect_following(struct transfer *transfer)
{
    transfer->remaining = transfer->size;
    if (transfer->size > 0)
        transfer->peer->following = transfer;
    else
        transfer_finish(transfer);
}

/* NULL unless that much data is to follow. */
static struct transfer *followed(const struct weft_peer *peer, size_t size)
{
    return peer->following && (int64_t)size <= peer->following->remaining ? peer->following : NULL;
}

static void account_following(struct weft_peer *peer, const void *header, size_t size)
{
    (void)header;
    struct transfer *transfer = followed(peer, size);
    if (!transfer)
        return;
    if ((int64_t)size == transfer->remaining)
        peer->following = NULL;
    transfer_account(transfer, (int64_t)size);
}

static int handle_follow(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    const struct transfer *transfer = followed(peer, size);
    if (!transfer)
        return am_malformed(peer, "data that was not announced");
    int64_t offset = transfer->size - transfer->remaining;
    if (offset < transfer->room)
        datatype_unpack(transfer->type, transfer->buffer, offset, data,
                        MIN((int64_t)size, transfer->room - offset));
    account_following(peer, header, size);
    return 0;
}

static void *place_following(struct weft_peer *peer, const void *header, size_t size)
{
    (void)header;
    const struct transfer *transfer = followed(peer, size);
    if (!transfer || transfer->room < transfer->size || !transfer->type->contiguous)
        return NULL;
    return datatype_start(transfer->type, transfer->buffer) + transfer->size - transfer->remaining;
}

/* `request` is NULL if nobody will receive the message. */
static int accept_announced(struct weft_peer *peer, const struct announcement *announcement,
                            struct request *request)
{
    const struct envelope *envelope = &announcement->envelope;
    struct transfer *transfer;
    metadata_matched_on_arrival(peer, envelope, request, announcement->size);
    bool follows = announcement->flags & DATA_FOLLOWS;
    if (!request && !follows) {
        release_sender(peer, AM_REFUSED, announcement->send_id, announcement->size);
        return 0;
    }
    TRY(transfer_to(request, peer, envelope->source, envelope->tag, announcement->size, &transfer));
    if (follows) {
        release_sender(peer, request ? AM_RECEIVER_FIN : AM_REFUSED, announcement->send_id,
                       announcement->size);
        credit_repay(peer, credit_price(announcement->size));
        expect_following(transfer);
    } else {
        rendezvous_pull(transfer, announcement->send_id, announcement->address);
    }
    return 0;
}

/* Programs count on short sends finishing without a receive, so fetch them while there is room. */
static void fetch_early(struct message *message)
{
    struct transfer *transfer;
    if (message->size > parameters.unexpected_limit - stored_bytes - MESSAGE_OVERHEAD ||
        !make_room(message))
        return;
    message->error = transfer_to_message(message, &transfer);
    if (message->error)
        return;
    uint64_t send_id = message->send_id;
    message->send_id = 0;
    rendezvous_pull(transfer, send_id, message->address);
}

static int keep_announced(struct weft_peer *peer, const struct announcement *announcement,
                          struct match_queues *queues)
{
    struct message *message = create(peer, &announcement->envelope, announcement->size);
    struct transfer *transfer;
    bool follows = announcement->flags & DATA_FOLLOWS;
    if (!message || (follows && (!make_room(message) || transfer_to_message(message, &transfer))))
        return refuse(message);
    message->send_id = announcement->send_id;
    message->address = announcement->address;
    match_add_unexpected(queues, &message->arrival);
    counters.unexpected_messages++;
    if (follows) {
        message->credit = credit_price(message->size);
        expect_following(transfer);
    } else if (announcement->flags & MAY_FETCH) {
        fetch_early(message);
    }
    return 0;
}

int message_announced(struct weft_peer *peer, const struct announcement *announcement)
{
    const struct envelope *envelope = &announcement->envelope;
    struct match_queues *queues = envelope_queues(envelope);
    struct request *request =
        queues ? match_take_posted(queues, envelope->source, envelope->tag) : NULL;
    if (queues && !request && !(refusing && envelope_channel(envelope) == CHANNEL_USER))
        return keep_announced(peer, announcement, queues);
    return accept_announced(peer, announcement, request);
}

static int handle_announce(struct weft_peer *peer, const void *header, const void *data,
                           size_t size)
{
    (void)data, (void)size;
    const struct announcement *announcement = header;
    bool follows = announcement->flags & DATA_FOLLOWS;
    if (announcement->size < 0 || peer->following ||
        (follows ? announcement->size > INT32_MAX : !announcement->send_id))
        return am_malformed(peer, "an impossible announcement");
    return message_announced(peer, announcement);
}

/* The record is freed first, as completing the request may run a callback that receives again. */
static NOINLINE void pull(struct message *message, struct request *request)
{
    struct message copy = *message;
    struct transfer *transfer;
    message_free(message);
    if (transfer_to(request, copy.peer, copy.arrival.source, copy.arrival.tag, copy.size,
                    &transfer))
        release_sender(copy.peer, AM_RECEIVER_FIN, copy.send_id, copy.size);
    else
        rendezvous_pull(transfer, copy.send_id, copy.address);
}

NOINLINE void message_receive(struct message *message, struct request *request)
{
    settle_stamp(message, request);
    if (UNLIKELY(!message->data)) {
        pull(message, request);
        return;
    }
    if (UNLIKELY(message->filling)) {
        message->claimant = request;
        return;
    }
    release_sender(message->peer, AM_RECEIVER_FIN, message->send_id, message->size);
    if (UNLIKELY(message->error))
        request_complete(request, message->error);
    else
        receive_bytes(request, message->arrival.source, message->arrival.tag, message->data,
                      message->size);
    message_free(message);
}

void message_drop(struct message *message)
{
    settle_stamp(message, NULL);
    message->dropped = true;
    if (!message->filling) {
        release_sender(message->peer, AM_REFUSED, message->send_id, message->size);
        message_free(message);
    }
}

void message_filled(struct message *message, int error)
{
    message->filling = false;
    message->error = error;
    if (message->claimant)
        message_receive(message, message->claimant);
    else if (message->dropped)
        message_drop(message);
}

static void drop_queue(struct match_queues *queues)
{
    for (struct unexpected_entry *arrival;
         (arrival = match_find_unexpected(queues, WEFT_ANY_SOURCE, WEFT_ANY_TAG));) {
        match_remove_unexpected(queues, arrival);
        message_drop(message_of(arrival));
    }
}

static void drop_unexpected(struct context *context)
{
    for (int channel = 0; channel < CHANNELS; channel++)
        drop_queue(&context->queues[channel]);
}

void messages_refuse(bool refuse_them)
{
    refusing = refuse_them;
    for (uint32_t slot = 0; refusing && slot < contexts.count; slot++)
        drop_queue(&contexts.slots[slot]->queues[CHANNEL_USER]);
}

void messages_start(void)
{
    contexts.empty_queues = drop_unexpected;
    am_handlers[AM_EAGER] = (struct am_handler){.header_size = sizeof(struct envelope),
                                                .ordered = true,
                                                .handle = handle_eager,
                                                .place = place_eager,
                                                .placed = eager_placed};
    am_handlers[AM_RTS] = (struct am_handler){
        .header_size = sizeof(struct announcement), .ordered = true, .handle = handle_announce};
    am_handlers[AM_EAGER_FRAGMENT] = (struct am_handler){.header_size = sizeof(uint32_t),
                                                         .ordered = true,
                                                         .handle = handle_follow,
                                                         .place = place_following,
                                                         .placed = account_following};
}

void messages_stop(void)
{
    for (uint32_t slot = 0; slot < contexts.count; slot++)
        drop_unexpected(contexts.slots[slot]);
    pool_destroy(&pool);
}
