/* Large puts and gets, which are not copied into active messages (see rma_bulk_threshold). The data
 * is a point-to-point message, and so is striped over rails or copied once between processes, and
 * the target acknowledges a put with a message that is empty, or says why it failed. An
 * accumulate is a job at its target (device_target.h), which a flush acknowledges. Messages to the
 * target have an even tag, and those from it the next one. */
#include "p2p/p2p.h"
#include "rma/protocol.h"

#include <assert.h>
#include <limits.h>
#include <stdlib.h>

struct rma_large_transfer {
    struct window *window;
    struct rma_peer *other;
    struct datatype *type;
    struct request data, acknowledgement;
    int tag;
    int unfinished; /* requests, and one more while they are being started */
    int error;
    int64_t expected; /* bytes of a put, at the target; 0 if it is refused */

    /* At the origin. */
    struct list link; /* next is NULL at the target */
    uint64_t number;  /* counts the transfers to this target */
    struct rma_operation_header header;
    void *start;
    struct request *request;

    char failure[]; /* the acknowledgement's text, in ERROR_DETAIL_SIZE bytes */
};

bool rma_large_have_finished(const struct rma_peer *target, uint64_t count)
{
    const struct list *large_transfers = &target->out.large_transfers;
    return list_is_empty(large_transfers) ||
           CONTAINER_OF(large_transfers->next, struct rma_large_transfer, link)->number >= count;
}

static void finish_part(struct rma_large_transfer *transfer)
{
    assert(transfer->unfinished > 0);
    if (--transfer->unfinished > 0)
        return;
    if (!transfer->link.next) {
        assert(transfer->window->large_serving > 0);
        transfer->window->large_serving--;
    } else {
        list_remove(&transfer->link);
        if (transfer->request)
            request_complete(transfer->request, transfer->error);
        else if (transfer->error)
            transfer->other->out.error = transfer->error;
    }
    datatype_release(transfer->type);
    free(transfer);
}

static void note_completion(struct request *request)
{
    struct rma_large_transfer *transfer = request->state;
    if (request->status.error)
        transfer->error = request->status.error;
    finish_part(transfer);
}

static void note_fetched(struct request *request)
{
    struct rma_large_transfer *transfer = request->state;
    if (!request->status.error && request->status.bytes < transfer->header.whole)
        transfer->error = rma_refuse_unattached(transfer->other);
    note_completion(request);
}

static void note_acknowledged(struct request *request)
{
    struct rma_large_transfer *transfer = request->state;
    if (UNLIKELY(request->status.bytes > 0))
        KEEP_FIRST(transfer->error, rma_error_at_target(transfer->other, transfer->failure,
                                                        (size_t)request->status.bytes));
    note_completion(request);
}

/* Starts the data's message, or with no buffer the acknowledgement's. */
static int start_message(struct rma_large_transfer *transfer, const struct rma_buffer *buffer,
                         int64_t size, bool sending, void (*on_complete)(struct request *request))
{
    struct request *request = buffer ? &transfer->data : &transfer->acknowledgement;
    struct comm *comm = transfer->window->comm;
    void *start = buffer ? buffer->start : transfer->failure;
    struct datatype *type = buffer ? transfer->type : datatype_predefined(WEFT_BYTE);
    int64_t count = size > 0 ? size / type->size : 0;
    bool at_origin = transfer->link.next != NULL;
    int rank = transfer->other->rank, tag = transfer->tag + (sending != at_origin);
    request_prepare(request);
    request->on_complete = on_complete;
    request->state = transfer;
    transfer->unfinished++;
    int error =
        sending ? p2p_start_send(start, count, type, rank, tag, comm, CHANNEL_INTERNAL, 0, request)
                : p2p_start_receive(start, count, type, rank, tag, comm, CHANNEL_INTERNAL, request);
    transfer->unfinished -= error != 0;
    return error;
}

/* A refused put is truncated on purpose, and a later REPLY tells the origin. */
static int check_arrival(const struct rma_large_transfer *transfer, const struct status *status)
{
    if (transfer->expected == 0)
        return 0;
    if (status->error || status->bytes >= transfer->expected)
        return status->error;
    return rma_refuse_partial_put(transfer->other);
}

/* Fails the peer, which would otherwise wait for ever. A broken window ends its wait anyway. */
static void fail_peer_on_error(struct weft_peer *peer, int error)
{
    if (error && !is_ft_error(error))
        peer_fail(peer, error);
}

static void acknowledge(struct request *request)
{
    struct rma_large_transfer *transfer = request->state;
    struct weft_peer *peer = rma_peer_connection(transfer->window, transfer->other);
    int error = check_arrival(transfer, &request->status);
    int64_t length = 0;
    if (UNLIKELY(error) && error == request->status.error && !peer->error && !is_ft_error(error)) {
        error_detail(error, transfer->failure);
        length = (int64_t)strlen(transfer->failure) + 1;
        error = 0;
    }
    if (!error)
        error = start_message(transfer, NULL, length, true, note_completion);
    fail_peer_on_error(peer, error);
    finish_part(transfer);
}

static struct rma_large_transfer *create_transfer(struct window *window, struct rma_peer *other,
                                                  struct datatype *type, int tag)
{
    struct rma_large_transfer *transfer = malloc(sizeof *transfer + ERROR_DETAIL_SIZE);
    if (!transfer)
        return NULL;
    *transfer = (struct rma_large_transfer){
        .window = window, .other = other, .type = type, .tag = tag, .unfinished = 1};
    datatype_retain(type);
    return transfer;
}

static int send_as_message(struct rma_large_transfer *transfer)
{
    struct weft_peer *peer = rma_peer_connection(transfer->window, transfer->other);
    struct rma_buffer buffer = {transfer->start, transfer->type};
    bool putting = !transfer->header.fetches, is_job = transfer->header.atomicity != NOT_ATOMIC;
    transfer->header.from = transfer->tag;
    TRY(am_send(peer, rma_kinds.large, &transfer->header, NULL, RMA_NOT_URGENT));
    held_counters()->rma_bulk_transfers++;
    /* Only a REPLY reports a range error. */
    transfer->other->out.needs_flush |=
        is_job || transfer->window->flavor == WEFT_WIN_FLAVOR_DYNAMIC;
    int64_t room = (int64_t)round_up((size_t)transfer->header.whole, (size_t)transfer->type->size);
    int error =
        start_message(transfer, &buffer, room, putting, putting ? note_completion : note_fetched);
    if (!error && putting && !is_job)
        error = start_message(transfer, NULL, ERROR_DETAIL_SIZE, false, note_acknowledged);
    fail_peer_on_error(peer, error);
    return error;
}

int rma_large_start(struct window *window, const struct rma_access *access,
                    const struct rma_operation_header *header, struct request *request)
{
    struct rma_origin_state *out = &access->target->out;
    struct rma_buffer buffer = rma_own_buffer(access);
    int tag = (int)(out->large_started % (INT_MAX / 2)) * 2;
    struct rma_large_transfer *transfer = create_transfer(window, access->target, buffer.type, tag);
    if (!transfer)
        return fail_no_memory("a one-sided operation");
    transfer->number = out->large_started++;
    transfer->header = *header;
    transfer->start = buffer.start;
    list_append(&out->large_transfers, &transfer->link);
    window_mark_pending(window, access->target);
    int error = send_as_message(transfer);
    if (!error)
        transfer->request = request;
    finish_part(transfer);
    return error;
}

int rma_large_serve(struct window *window, struct rma_peer *origin, struct rma_buffer buffer,
                    int64_t size, bool fetches, int tag)
{
    struct rma_large_transfer *transfer = create_transfer(window, origin, buffer.type, tag);
    if (!transfer)
        return fail_no_memory("a one-sided operation");
    window->large_serving++;
    transfer->expected = size;
    int error =
        start_message(transfer, &buffer, size, fetches, fetches ? note_completion : acknowledge);
    finish_part(transfer);
    return error;
}
