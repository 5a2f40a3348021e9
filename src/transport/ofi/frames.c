#include "ofi.h"

#include <stdio.h>
#include <string.h>

enum {
    LINK_SEND_LIMIT = 16, /* so that a peer that is not receiving cannot take every buffer */
    COMPLETION_BATCH = 16,
    LINK_CONTROL_LIMIT = 4,
    GOODBYE_TRIES = 64, /* limited, as a provider refuses for ever if the peer has gone */
};

static struct operation *reserved;

/* A provider may move a packet only while it is polled. */
static void update_hold(void)
{
    static bool held;
    if (held != (ofi.unfinished_sends > 0 || ofi.unsettled)) {
        held = !held;
        ofi.host->hold(held);
    }
}

static ssize_t post_send(struct rail *rail, struct operation *send, bool *injected)
{
    int error = link_resolve(send->link);
    if (error)
        return error;
    fi_addr_t address = send->link->address;
    /* A mark or a receipt needs a completion, which keeps us polling until it has left. */
    if (send->type == OPERATION_CONTROL) {
        struct fi_msg message = {.msg_iov = &(struct iovec){send->buffer, send->size},
                                 .desc = &send->descriptor,
                                 .iov_count = 1,
                                 .addr = address,
                                 .context = send};
        return fi_sendmsg(rail->endpoint, &message, FI_COMPLETION | FI_TRANSMIT_COMPLETE);
    }
    *injected = send->size <= rail->inject_limit;
    return *injected
               ? fi_inject(rail->endpoint, send->buffer, send->size, address)
               : fi_send(rail->endpoint, send->buffer, send->size, send->descriptor, address, send);
}

static void end_send(struct rail *rail, struct operation *send)
{
    if (send->link) {
        send->link->sends--;
        send->link->controls -= send->type == OPERATION_CONTROL;
    }
    ofi.unfinished_sends--;
    operation_give(rail, send);
}

/* Gives 0 if the provider has taken the operation, or nobody wants it any more. */
static ssize_t post(struct rail *rail, struct operation *operation)
{
    if (operation->type == OPERATION_RECEIVE)
        return fi_recv(rail->endpoint, operation->buffer, BUFFER_SIZE, operation->descriptor,
                       FI_ADDR_UNSPEC, operation);
    struct link *link = operation->link;
    bool over = !link || link->ended;
    ssize_t error = over ? 0 : post_send(rail, operation, &over);
    if (link)
        link->stalled = error != 0;
    if (link && !error) {
        link->was_connected = true;
        link->silence.refused_for = 0;
    }
    if (over && !error)
        end_send(rail, operation);
    return error;
}

static void stall(struct rail *rail, struct operation *operation)
{
    operation->next = rail->stalled;
    rail->stalled = operation;
}

/* Errors, too, are left to the next poll, which alone may report them. */
static bool post_or_stall(struct rail *rail, struct operation *operation)
{
    bool posted = post(rail, operation) == 0;
    if (!posted)
        stall(rail, operation);
    return posted;
}

int frames_post_receives(struct rail *rail)
{
    for (int i = 0; i < SLAB_BUFFERS; i++) {
        struct operation *receive = operation_take(rail, OPERATION_RECEIVE);
        if (!receive)
            return -FI_ENOMEM;
        post_or_stall(rail, receive);
    }
    return 0;
}

static struct packet_head head_for(const struct link *link, enum packet_type type)
{
    return (struct packet_head){.token = link->token_out,
                                .job = ofi.host->name.job,
                                .rank = (uint32_t)ofi.host->name.rank,
                                .type = type};
}

/* NULL if the link cannot take another packet now. */
static struct operation *begin_packet(struct link *link, enum operation_type way,
                                      enum packet_type type)
{
    bool full = way == OPERATION_CONTROL
                    ? link->controls >= LINK_CONTROL_LIMIT
                    : !link->ended && (link->stalled || link->sends >= LINK_SEND_LIMIT);
    struct operation *send = full ? NULL : operation_take(link->rail, way);
    if (send) {
        *send->buffer = head_for(link, type);
        send->size = sizeof *send->buffer;
        send->link = link;
        link->sends++;
        ofi.unfinished_sends++;
    }
    return send;
}

/* Providers refuse packets while they connect, which the first one makes them do. */
void frames_connect(struct weft_endpoint *endpoint)
{
    struct link *link = (struct link *)endpoint;
    struct operation *hello = begin_packet(link, OPERATION_SEND, PACKET_HELLO);
    if (hello)
        post_or_stall(link->rail, hello);
    ofi.unsettled = true;
}

bool frames_send_tally(struct link *link, enum packet_type type, struct tally tally)
{
    struct operation *send = begin_packet(link, OPERATION_CONTROL, type);
    if (!send)
        return false;
    link->controls++;
    memcpy(send->buffer + 1, &tally, sizeof tally);
    send->size += sizeof tally;
    post_or_stall(link->rail, send);
    return true;
}

enum weft_result frames_reserve(struct weft_endpoint *endpoint, size_t header_size, size_t size,
                                struct weft_frame *frame)
{
    reserved = begin_packet((struct link *)endpoint, OPERATION_SEND, PACKET_FRAME);
    if (!reserved)
        return WEFT_AGAIN;
    reserved->buffer->header_size = (uint8_t)header_size;
    reserved->size += header_size + size;
    frame->header = reserved->buffer + 1;
    frame->data = (char *)frame->header + header_size;
    return WEFT_DONE;
}

enum weft_result frames_commit(struct weft_endpoint *endpoint, uint8_t kind, unsigned hints)
{
    struct link *link = (struct link *)endpoint;
    reserved->buffer->kind = kind;
    reserved->buffer->parity = link->round % 2;
    link->sent[link->round % 2]++;
    link->rail->unconfirmed++;
    if (!(hints & WEFT_EXPENDABLE))
        link->needed = link->sent[0] + link->sent[1];
    receipts_want(link);
    post_or_stall(link->rail, reserved);
    update_hold();
    return link->sends > 0 ? WEFT_PENDING : WEFT_DONE;
}

/* Without it, a peer with a last word for us would try to connect again for ever. */
void frames_say_goodbye(struct link *link)
{
    struct packet_head goodbye = head_for(link, PACKET_GOODBYE);
    if (!link->heard || link->ended || link_resolve(link) != 0)
        return;
    link->rail->goodbyes++;
    for (int tries = 0; tries < GOODBYE_TRIES; tries++) {
        if (fi_inject(link->rail->endpoint, &goodbye, sizeof goodbye, link->address) != -FI_EAGAIN)
            return;
        fi_cq_read(link->rail->queue, NULL, 0); /* only lets the provider make room */
    }
}

static void hand_over(const struct rail *rail, const struct packet_head *head, size_t size)
{
    if (size < sizeof *head || head->header_size > WEFT_HEADER_LIMIT ||
        size - sizeof *head < head->header_size)
        return;
    struct link *link = link_of_sender(rail, head);
    if (!link)
        return;
    link->heard = true;
    link->failed_marks = 0;
    link->silence = (struct silence){0};
    const char *header = (const char *)(head + 1);
    if (head->type == PACKET_FRAME) {
        link->received[head->parity % 2]++;
        ofi.host->deliver(link->endpoint.peer, head->kind, header, head->header_size,
                          header + head->header_size, size - sizeof *head - head->header_size);
    } else if (head->type == PACKET_GOODBYE) {
        link_end_all(link);
    } else if (size == sizeof *head + sizeof(struct tally)) {
        struct tally tally;
        memcpy(&tally, header, sizeof tally);
        (head->type == PACKET_MARK ? receipts_take_mark : receipts_take_receipt)(link, tally);
    }
}

static void lose_peer(struct link *link, int error)
{
    char reason[WEFT_REASON_SIZE];
    snprintf(reason, sizeof reason, "sending by %s failed: %s", link->rail->description,
             libfabric.strerror(error));
    link->ended = true;
    ofi.host->peer_failed(link->endpoint.peer, reason);
}

/* For a failure that names no peer. The counts of frames will show whether it matters. */
static void warn_of_loss(const struct rail *rail, int error)
{
    static bool warned;
    if (!warned)
        ofi.host->warn("a packet may have been lost by %s: %s; check the fabric's links",
                       rail->description, libfabric.strerror(error));
    warned = true;
}

/* `error` is positive, and `size` is what a receive got. */
static void finish(struct rail *rail, struct operation *operation, int error, size_t size)
{
    struct link *link = operation->link;
    switch (operation->type) {
    case OPERATION_RECEIVE:
        if (!error)
            hand_over(rail, operation->buffer, size);
        else if (error != FI_ETRUNC && error != FI_ECANCELED) /* no packet of ours is too long */
            warn_of_loss(rail, error);
        post_or_stall(rail, operation);
        break;
    case OPERATION_ACCESS:
        operation_give(rail, operation);
        if (link)
            operation->completion->complete(operation->completion, !error);
        break;
    case OPERATION_CONTROL:
        /* A receipt that fails is asked for again. */
        if (error && link && !link->ended && operation->buffer->type == PACKET_MARK)
            receipts_note_failed_mark(link, error);
        end_send(rail, operation);
        break;
    case OPERATION_SEND:
        end_send(rail, operation);
        if (error && link && !link->ended)
            lose_peer(link, error);
        break;
    }
}

static bool post_stalled(struct rail *rail)
{
    bool moved = false;
    struct operation *waiting = rail->stalled;
    rail->stalled = NULL;
    while (waiting) {
        struct operation *operation = waiting;
        waiting = operation->next;
        ssize_t error = post(rail, operation);
        if (error == -FI_EAGAIN || (error && operation->type == OPERATION_RECEIVE)) {
            stall(rail, operation);
            continue;
        }
        moved = true;
        if (error) {
            operation->link->stalled = false;
            finish(rail, operation, (int)-error, 0);
        }
    }
    return moved;
}

static void read_failure(struct rail *rail)
{
    struct fi_cq_err_entry failure = {0};
    if (fi_cq_readerr(rail->queue, &failure, 0) != 1)
        return;
    /* An injected packet has no context. */
    if (failure.op_context)
        finish(rail, failure.op_context, failure.err, 0);
    else
        warn_of_loss(rail, failure.err);
}

bool frames_poll(struct rail *rail)
{
    struct fi_cq_msg_entry completions[COMPLETION_BATCH];
    rail->refused = false;
    ssize_t count = fi_cq_read(rail->queue, completions, COMPLETION_BATCH);
    for (ssize_t i = 0; i < count; i++)
        finish(rail, completions[i].op_context, 0, completions[i].len);
    if (count == -FI_EAVAIL)
        read_failure(rail);
    bool posted = rail->stalled && post_stalled(rail);
    update_hold();
    return posted || count > 0 || count == -FI_EAVAIL;
}
