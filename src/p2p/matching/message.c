#include "p2p/matching/message.h"

#include "p2p/device/late_fetch.h"
#include "p2p/device/local.h"
#include "p2p/matching/credit.h"
#include "p2p/rendezvous/offer.h"
#include "p2p/rendezvous/rendezvous.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { SHORTEST_BORROWED = 256 };

static bool refusing; /* the program will post no more receives */

struct metadata_hooks metadata_hooks;
void (*collective_message_dropped)(int process, int tag);

int receive_truncation_error(const struct request *request, int64_t size)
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

static ALWAYS_INLINE void receive_bytes(struct request *request, const struct weft_peer *peer,
                                        int source, int tag, const void *data, int64_t size)
{
    int error = receive_set_status(request, source, tag, size);
    const struct datatype *type = request->type;
    if (UNLIKELY(is_on_device(request->buffer))) {
        device_receive_bytes(request, peer, data, error);
        return;
    }
    if (LIKELY(type->contiguous))
        copy_bytes(datatype_start(type, request->buffer), data, (size_t)request->status.bytes);
    else
        datatype_unpack(type, request->buffer, 0, data, request->status.bytes);
    request_complete(request, error);
}

static struct message *create(struct weft_peer *peer, const struct match_header *envelope,
                              int64_t size)
{
    struct pool *pool = &peer->messaging->messages;
    struct message *message = pool_take(pool);
    if (!message)
        return NULL;
    /* The records of a deep queue have left the nearest caches. */
    for (size_t at = 0; pool->free && at < sizeof *message; at += CACHE_LINE)
        prefetch_to_write((char *)pool->free + at);
    message->entry.source = envelope->source;
    message->entry.tag = envelope->tag;
    message->peer = peer;
    message->size = size;
    message->metadata = metadata_of(peer, envelope);
    message->data = NULL;
    message->send_id = message->entry.send_id = 0;
    message->credit = 0;
    message->filling = message->dropped = message->overdrawn = message->is_borrowed = false;
    message->is_offered = message->awaits_fetch = false;
    message->error = 0;
    message->matched_receive = NULL;
    return message;
}

static void report_match(struct message *message, const struct request *receive)
{
    struct message_metadata metadata = message->metadata;
    metadata.was_unexpected = true;
    metadata_matched(message->peer, metadata, receive, message->entry.tag, message->size);
    message->metadata.sender_info = NULL;
}

static bool allocate_data(struct message *message)
{
    message->data =
        message->size <= MESSAGE_INLINE_SIZE ? message->inline_data : malloc((size_t)message->size);
    if (message->data)
        message->peer->messaging->stored_bytes += credit_cost(message->size);
    return message->data != NULL;
}

static bool copy_data(struct message *message, const struct am_payload *payload)
{
    if (!allocate_data(message))
        return false;
    payload_pack(payload, message->data);
    return true;
}

static void copy_borrowed_data(struct shm_loan *loan)
{
    struct message *message = CONTAINER_OF(loan, struct message, loan);
    char *copy = malloc((size_t)message->size);
    if (copy)
        memcpy(copy, message->data, (size_t)message->size);
    else
        message->error = fail_no_memory("a message that has no receive yet");
    message->data = copy ? copy : message->inline_data;
    message->is_borrowed = false;
}

/* Data that has come in a bounce buffer can stay there until its receive, which saves a copy. A
 * shared rail may be behind another lock by then. */
static bool borrow_data(struct message *message, const struct am_payload *payload)
{
    const struct weft_peer *peer = message->peer;
    if (payload->size < SHORTEST_BORROWED || peer->path != PATH_OWN ||
        !shm_loan_begin(&message->loan, peer->rails[0], payload->buffer, copy_borrowed_data))
        return false;
    message->is_borrowed = true;
    message->data = (char *)payload->buffer;
    peer->messaging->stored_bytes += credit_cost(message->size);
    return true;
}

void message_free(struct message *message)
{
    assert(!message->filling);
    credit_return(message->peer, message->credit);
    if (UNLIKELY(message->overdrawn))
        credit_repay(message->peer, message->size);
    if (UNLIKELY(message->is_offered))
        offer_decline(message->peer, message->address);
    if (UNLIKELY(message->awaits_fetch))
        late_fetch_remove(message);
    if (message->data)
        message->peer->messaging->stored_bytes -= credit_cost(message->size);
    if (message->is_borrowed)
        shm_loan_end(&message->loan);
    else if (message->data != message->inline_data)
        free(message->data);
    pool_give(&message->peer->messaging->messages, message);
}

static int fail_to_store(struct message *message)
{
    if (message)
        message_free(message);
    return fail_no_memory("a message that has no receive yet");
}

int message_store(struct weft_peer *peer, struct match_queues *queues,
                  const struct match_header *envelope, const struct am_payload *payload,
                  int64_t credit, uint64_t send_id)
{
    struct message *message = create(peer, envelope, (int64_t)payload->size);
    if (!message || !(borrow_data(message, payload) || copy_data(message, payload)))
        return fail_to_store(message);
    if (UNLIKELY(refusing) && !send_id)
        report_match(message, NULL);
    message->credit = credit;
    message->send_id = message->entry.send_id = send_id;
    match_add_unexpected(queues, &message->entry);
    held_counters()->unexpected_messages++;
    return 0;
}

static int handle_eager(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    const struct match_header *envelope = header;
    struct match_queues *queues = envelope_queues(envelope);
    int64_t credit = credit_cost((int64_t)size);
    if (LIKELY(queues)) {
        struct request *request = match_take_posted(queues, envelope->source, envelope->tag);
        if (UNLIKELY(!request))
            return message_store(peer, queues, envelope,
                                 &(struct am_payload){.buffer = data, .size = size}, credit, 0);
        metadata_matched_on_arrival(peer, envelope, request, (int64_t)size);
        receive_bytes(request, peer, envelope->source, envelope->tag, data, (int64_t)size);
    } else {
        metadata_matched_on_arrival(peer, envelope, NULL, (int64_t)size);
        if (envelope_channel(envelope) == CHANNEL_COLLECTIVE && collective_message_dropped)
            collective_message_dropped(peer->process, envelope->tag);
    }
    credit_return(peer, credit);
    return 0;
}

static struct request *begin_placing(struct weft_peer *peer, const void *header, size_t size,
                                     bool in_steps)
{
    struct request *request =
        peer->placed_receive ? NULL : receive_take_first_posted(header, size, in_steps);
    if (!request)
        return NULL;
    /* Should the peer die now, the status says who it was. */
    const struct match_header *envelope = header;
    request->status.source = envelope->source;
    request->status.tag = envelope->tag;
    peer->placed_receive = request;
    return request;
}

static void *place_eager(struct weft_peer *peer, const void *header, size_t size)
{
    struct request *request = begin_placing(peer, header, size, false);
    return request ? datatype_start(request->type, request->buffer) : NULL;
}

static bool unpack_eager_part(struct weft_peer *peer, const void *header,
                              const struct shm_frame_part *part)
{
    struct request *request = part->offset == 0
                                  ? begin_placing(peer, header, part->frame_size, true)
                                  : peer->placed_receive;
    if (request)
        datatype_unpack(request->type, request->buffer, (int64_t)part->offset, part->data,
                        (int64_t)part->size);
    return request != NULL;
}

static void eager_placed(struct weft_peer *peer, const void *header, size_t size)
{
    struct request *request = peer->placed_receive;
    peer->placed_receive = NULL;
    receive_complete(peer, request, header, size);
}

/* Tells a sender that waits that it need not send anything (more): RECEIVER_FIN or REFUSED. */
static void answer_sender(struct weft_peer *peer, uint8_t kind, uint64_t send_id, int64_t size)
{
    /* The program often replies to the message, and then both can leave together. */
    struct fin_header fin = {send_id, size};
    int error = send_id ? am_send(peer, kind, &fin, NULL, WEFT_MORE | WEFT_MAY_AWAIT_REPLY) : 0;
    if (error)
        peer_fail(peer, error);
}

/* An inbound transfer into the request's buffer, or into nothing. */
static int transfer_to(struct request *request, struct weft_peer *peer, int source, int tag,
                       int64_t size, struct transfer **transfer)
{
    struct transfer initial = {.peer = peer, .request = request, .size = size};
    if (request) {
        initial.error = receive_set_status(request, source, tag, size);
        initial.type = request->type;
        initial.buffer = request->buffer;
        initial.capacity = initial.remaining = request->status.bytes;
    }
    int error = transfer_create(&initial, transfer);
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
                                           .capacity = size,
                                           .remaining = size},
                        transfer));
    message->filling = true;
    return 0;
}

static void expect_fragments(struct transfer *transfer)
{
    transfer->remaining = transfer->size;
    assert(transfer->size > 0);
    transfer->peer->fragmented = transfer;
}

/* NULL unless that much data is to follow. */
static struct transfer *fragmented_transfer(const struct weft_peer *peer, size_t size)
{
    return peer->fragmented && (int64_t)size <= peer->fragmented->remaining ? peer->fragmented
                                                                            : NULL;
}

static void account_fragment(struct weft_peer *peer, const void *header, size_t size)
{
    (void)header;
    struct transfer *transfer = fragmented_transfer(peer, size);
    if (!transfer)
        return;
    if ((int64_t)size == transfer->remaining)
        peer->fragmented = NULL;
    transfer_account(transfer, (int64_t)size);
}

static int handle_fragment(struct weft_peer *peer, const void *header, const void *data,
                           size_t size)
{
    const struct transfer *transfer = fragmented_transfer(peer, size);
    if (!transfer)
        return am_malformed(peer, "an eager fragment without an RTS");
    int64_t offset = transfer->size - transfer->remaining;
    if (offset < transfer->capacity)
        datatype_unpack(transfer->type, transfer->buffer, offset, data,
                        MIN((int64_t)size, transfer->capacity - offset));
    account_fragment(peer, header, size);
    return 0;
}

static void *place_fragment(struct weft_peer *peer, const void *header, size_t size)
{
    (void)header;
    const struct transfer *transfer = fragmented_transfer(peer, size);
    if (!transfer || transfer->capacity < transfer->size || !transfer_is_contiguous(transfer))
        return NULL;
    return datatype_start(transfer->type, transfer->buffer) + transfer->size - transfer->remaining;
}

/* `request` is NULL if nobody will receive the message. */
static int accept_rts(struct weft_peer *peer, const struct rts_header *rts, struct request *request)
{
    const struct match_header *envelope = &rts->envelope;
    struct transfer *transfer;
    metadata_matched_on_arrival(peer, envelope, request, rts->size);
    bool follows = rts->flags & DATA_FOLLOWS;
    if (!request && !follows) {
        if (rts->flags & OFFERED)
            offer_decline(peer, rts->address);
        answer_sender(peer, AM_REFUSED, rts->send_id, rts->size);
        return 0;
    }
    TRY(transfer_to(request, peer, envelope->source, envelope->tag, rts->size, &transfer));
    if (follows) {
        answer_sender(peer, request ? AM_RECEIVER_FIN : AM_REFUSED, rts->send_id, rts->size);
        credit_return(peer, credit_cost(rts->size));
        expect_fragments(transfer);
    } else {
        (rts->flags & OFFERED ? offer_pull : rendezvous_pull)(transfer, rts->send_id, rts->address);
    }
    return 0;
}

/* Programs count on short sends finishing without a receive, so fetch them while there is room. */
void message_fetch(struct message *message)
{
    struct transfer *transfer;
    int64_t stored_bytes = message->peer->messaging->stored_bytes;
    bool fits = message->size <= parameters.unexpected_limit - stored_bytes - MESSAGE_OVERHEAD;
    message->overdrawn = !fits && credit_overdraw(message->peer, message->size);
    if (!(fits || message->overdrawn) || !allocate_data(message))
        return;
    message->error = transfer_to_message(message, &transfer);
    if (message->error)
        return;
    uint64_t send_id = message->send_id;
    message->send_id = 0;
    rendezvous_pull(transfer, send_id, message->address);
}

static int create_for_rts(struct weft_peer *peer, const struct rts_header *rts,
                          struct message **result)
{
    struct message *message = create(peer, &rts->envelope, rts->size);
    struct transfer *transfer;
    bool follows = rts->flags & DATA_FOLLOWS;
    if (!message ||
        (follows && (!allocate_data(message) || transfer_to_message(message, &transfer))))
        return fail_to_store(message);
    message->send_id = message->entry.send_id = rts->send_id;
    message->address = rts->address;
    message->is_offered = rts->flags & OFFERED;
    if (follows) {
        message->credit = credit_cost(message->size);
        expect_fragments(transfer);
    }
    *result = message;
    return 0;
}

static int store_rts(struct weft_peer *peer, const struct rts_header *rts,
                     struct match_queues *queues)
{
    struct message *message;
    TRY(create_for_rts(peer, rts, &message));
    match_add_unexpected(queues, &message->entry);
    held_counters()->unexpected_messages++;
    if (rts->flags & MAY_FETCH && !(rts->flags & DATA_FOLLOWS))
        (is_on_device((void *)rts->address) ? late_fetch_add : message_fetch)(message);
    return 0;
}

/* The fragments are gathered on the host, as those of an unexpected message are. */
static COLD int gather_for_device(struct weft_peer *peer, const struct rts_header *rts,
                                  struct request *request)
{
    struct message *message;
    int error = create_for_rts(peer, rts, &message);
    if (error)
        request_complete(request, error);
    else
        message_receive(message, request);
    return error;
}

/* Gives the queues in which the message is to wait. Otherwise `*request` is its receive, or NULL if
 * there will be none. */
static struct match_queues *match_rts(const struct rts_header *rts, struct request **request)
{
    const struct match_header *envelope = &rts->envelope;
    struct match_queues *queues = envelope_queues(envelope);
    *request = queues ? match_take_posted(queues, envelope->source, envelope->tag) : NULL;
    return *request || (refusing && envelope_channel(envelope) == CHANNEL_USER) ? NULL : queues;
}

int message_handle_rts(struct weft_peer *peer, const struct rts_header *rts)
{
    struct request *request;
    struct match_queues *queues = match_rts(rts, &request);
    if (UNLIKELY(request && is_on_device(request->buffer)) && rts->flags & DATA_FOLLOWS)
        return gather_for_device(peer, rts, request);
    return queues ? store_rts(peer, rts, queues) : accept_rts(peer, rts, request);
}

/* A short synchronous send. */
static int handle_rts_with_data(struct weft_peer *peer, const struct rts_header *rts,
                                const void *data)
{
    const struct match_header *envelope = &rts->envelope;
    struct request *request;
    struct match_queues *queues = match_rts(rts, &request);
    if (queues)
        return message_store(peer, queues, envelope,
                             &(struct am_payload){.buffer = data, .size = (size_t)rts->size},
                             credit_cost(rts->size), rts->send_id);
    metadata_matched_on_arrival(peer, envelope, request, rts->size);
    answer_sender(peer, request ? AM_RECEIVER_FIN : AM_REFUSED, rts->send_id, rts->size);
    if (request)
        receive_bytes(request, peer, envelope->source, envelope->tag, data, rts->size);
    credit_return(peer, credit_cost(rts->size));
    return 0;
}

static int handle_rts(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    const struct rts_header *rts = header;
    struct rts_header offered;
    if (rts->flags & OFFERED) {
        TRY(offer_arrived(peer, header, data, size, &offered));
        rts = &offered;
        size = 0;
    }
    bool follows = rts->flags & DATA_FOLLOWS;
    if (rts->size < (int64_t)size || peer->fragmented ||
        (follows ? rts->size > INT32_MAX : !rts->send_id))
        return am_malformed(peer, "an impossible RTS");
    if (follows && (int64_t)size == rts->size)
        return handle_rts_with_data(peer, rts, data);
    if (rts->flags & MAY_FETCH && !(rts->flags & FROM_DEVICE))
        credit_note_shortage(peer, rts->size);
    return message_handle_rts(peer, rts);
}

/* The record is freed first, as completing the request may run a callback that receives again. */
static NOINLINE void pull(struct message *message, struct request *request)
{
    struct message copy = *message;
    struct transfer *transfer;
    message->is_offered = false;
    message_free(message);
    if (!transfer_to(request, copy.peer, copy.entry.source, copy.entry.tag, copy.size, &transfer)) {
        (copy.is_offered ? offer_pull : rendezvous_pull)(transfer, copy.send_id, copy.address);
        return;
    }
    if (copy.is_offered)
        offer_decline(copy.peer, copy.address);
    answer_sender(copy.peer, AM_RECEIVER_FIN, copy.send_id, copy.size);
}

NOINLINE void message_receive(struct message *message, struct request *request)
{
    report_match(message, request);
    if (UNLIKELY(!message->data)) {
        pull(message, request);
        return;
    }
    if (UNLIKELY(message->filling)) {
        message->matched_receive = request;
        return;
    }
    answer_sender(message->peer, AM_RECEIVER_FIN, message->send_id, message->size);
    if (UNLIKELY(message->error))
        request_complete(request, message->error);
    else
        receive_bytes(request, message->peer, message->entry.source, message->entry.tag,
                      message->data, message->size);
    message_free(message);
}

void message_drop(struct message *message)
{
    report_match(message, NULL);
    message->dropped = true;
    if (!message->filling) {
        answer_sender(message->peer, AM_REFUSED, message->send_id, message->size);
        message_free(message);
    }
}

void message_filled(struct message *message, int error)
{
    assert(message->filling);
    message->filling = false;
    message->error = error;
    if (message->matched_receive)
        message_receive(message, message->matched_receive);
    else if (message->dropped)
        message_drop(message);
}

static void drop_queue(struct match_queues *queues)
{
    for (struct unexpected_entry *entry;
         (entry = match_find_unexpected(queues, WEFT_ANY_SOURCE, WEFT_ANY_TAG));) {
        match_remove_unexpected(queues, entry);
        message_drop(message_of(entry));
    }
}

static void drop_unexpected(struct context *context)
{
    for (int channel = 0; channel < CHANNELS; channel++)
        drop_queue(&context->queues[channel]);
}

void messages_set_refusing(bool refuse)
{
    refusing = refuse;
    for (uint32_t slot = 0; refusing && slot < contexts.count; slot++)
        drop_queue(&contexts.slots[slot]->queues[CHANNEL_USER]);
}

void message_pool_init(struct messaging *state)
{
    state->messages = (struct pool){.item_size = sizeof(struct message),
                                    .link_offset = offsetof(struct message, entry),
                                    .initial = 32,
                                    .increment = 256};
}

void messages_start(void)
{
    contexts.empty_queues = drop_unexpected;
    am_handlers[AM_EAGER] = (struct am_handler){.header_size = sizeof(struct match_header),
                                                .ordered = true,
                                                .per_vci = true,
                                                .handle = handle_eager,
                                                .place = place_eager,
                                                .unpack_part = unpack_eager_part,
                                                .placed = eager_placed};
    am_handlers[AM_RTS] = (struct am_handler){.header_size = sizeof(struct rts_header),
                                              .ordered = true,
                                              .per_vci = true,
                                              .handle = handle_rts};
    am_handlers[AM_EAGER_FRAGMENT] = (struct am_handler){.header_size = sizeof(uint32_t),
                                                         .ordered = true,
                                                         .per_vci = true,
                                                         .handle = handle_fragment,
                                                         .place = place_fragment,
                                                         .placed = account_fragment};
}

void messages_stop(void)
{
    for (uint32_t slot = 0; slot < contexts.count; slot++)
        drop_unexpected(contexts.slots[slot]);
    FOR_EACH_VCI(vci, messaging_in_use)
    pool_destroy(&messaging[vci].messages);
}
