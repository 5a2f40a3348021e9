/* A receive can be cancelled until it matches. So can a send that still waits for its receiver,
 * which is asked to take the announcement out of its queue, and answers only if it did. */
#include "p2p/cancel.h"

#include "p2p/message.h"
#include "p2p/p2p.h"
#include "p2p/transfer.h"

int p2p_cancel_receive(struct request *request)
{
    if (request->complete || !request->link.next)
        return 0;
    match_withdraw_posted(&request->comm->context->queues[request->channel], request);
    request->status.cancelled = true;
    request_complete(request, 0);
    return 0;
}

int p2p_cancel_send(struct request *request)
{
    if (request->complete || request->transfer->peer->error)
        return 0;
    struct cancellation cancellation = {
        envelope_for(request->comm, request->channel, request->rank, request->tag),
        .send_id = request->transfer->id};
    return wire_send(request->transfer->peer, FRAME_CANCEL, &cancellation, NULL, 0);
}

static int handle_cancel(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    const struct cancellation *cancellation = header;
    struct match_queues *queues = envelope_queues(&cancellation->envelope);
    if (!queues || !cancellation->send_id)
        return 0;
    LIST_FOR_EACH (link, &queues->unexpected) {
        struct message *message = message_of(CONTAINER_OF(link, struct arrival, link));
        if (message->peer == peer && message->send_id == cancellation->send_id &&
            !message->filling) {
            match_remove_unexpected(queues, &message->arrival);
            message_free(message);
            return send_receipt(peer, FRAME_CANCELLED, cancellation->send_id, 0);
        }
    }
    return 0;
}

static int handle_cancelled(struct weft_peer *peer, const void *header, const void *data,
                            size_t size)
{
    (void)data, (void)size;
    struct transfer *transfer = transfer_find(peer, ((const struct receipt *)header)->id, true);
    if (!transfer)
        return wire_bad_frame(peer, "word of a send that was not cancelled");
    transfer->request->status.cancelled = !transfer->error;
    transfer_finish(transfer);
    return 0;
}

void cancel_start(void)
{
    frame_handlers[FRAME_CANCEL] = (struct frame_handler){
        .header_size = sizeof(struct cancellation), .ordered = true, .handle = handle_cancel};
    frame_handlers[FRAME_CANCELLED] =
        (struct frame_handler){.header_size = sizeof(struct receipt), .handle = handle_cancelled};
}
