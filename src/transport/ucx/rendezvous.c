/* Data that UCX's rendezvous moves from one buffer of the program's to another: offers, which wait
 * for their receive, and frames by `send`, whose place is known.
 *
 * UCX tells a sender that all went well even if the receiver has dropped the data. So an offer that
 * is declined is kept until its sender has heard of that. The two sides name their operations by
 * address, as UCX does with its requests. */
#include "ucx.h"

#include <stdlib.h>
#include <string.h>

enum { LINK_SEND_LIMIT = 4 };

static enum weft_result start_sending(struct ucx_link *link, enum ucx_operation_type type,
                                      uint16_t kind, const void *header, size_t header_size,
                                      const struct weft_buffer *data,
                                      struct weft_completion *completion)
{
    struct ucx_operation *operation = ucx_operation_take(ucx_owner_of(link), type);
    if (!operation)
        return WEFT_AGAIN;
    if (!ucx_operation_pin(operation, data)) {
        ucx_operation_release(operation);
        link->endpoint.bulk_limit = 0; /* until the next review, Weft copies data into frames */
        ucx_watch(link);
        return WEFT_AGAIN;
    }
    memcpy(operation->header, header, header_size);
    if (type == OPERATION_OFFER) {
        uint64_t name = (uintptr_t)operation;
        memcpy(operation->header + header_size, &name, sizeof name);
        header_size += sizeof name;
    }
    operation->kind = kind;
    operation->header_size = header_size;
    operation->size = data->size;
    operation->completion = completion;
    /* UCX would put a longer eager message together in the heap. */
    bool is_eager = type == OPERATION_SEND && data->size <= ucx.frame_limit;
    ucx_send_with_trailer(operation, link, type == OPERATION_OFFER ? PACKET_OFFER : PACKET_FRAME,
                          data->start, is_eager ? UCP_AM_SEND_FLAG_EAGER : UCP_AM_SEND_FLAG_RNDV);
    link->sent++;
    ucx_note_traffic(link, true);
    enum weft_result result = ucx_operation_start(operation, link);
    return result == WEFT_FAILED ? WEFT_AGAIN : result; /* the next poll reports the failure */
}

enum weft_result ucx_send(struct weft_endpoint *endpoint, uint16_t kind, const void *header,
                          size_t header_size, const struct weft_buffer *data,
                          struct weft_completion *completion)
{
    struct ucx_link *link = ucx_link_of(endpoint);
    enum weft_result readiness = ucx_link_readiness(link);
    if (readiness == WEFT_FAILED && !link->is_lost)
        return WEFT_DONE; /* dropped, like any frame for a peer that has left */
    if (readiness != WEFT_DONE || link->sends_in_ucx >= LINK_SEND_LIMIT)
        return WEFT_AGAIN;
    return start_sending(link, OPERATION_SEND, kind, header, header_size, data, completion);
}

enum weft_result ucx_offer(struct weft_endpoint *endpoint, uint16_t kind, const void *header,
                           size_t header_size, const struct weft_buffer *data,
                           struct weft_completion *completion)
{
    struct ucx_link *link = ucx_link_of(endpoint);
    if (ucx_link_readiness(link) != WEFT_DONE)
        return WEFT_AGAIN;
    return start_sending(link, OPERATION_OFFER, kind, header, header_size, data, completion);
}

static enum weft_result fetch(struct ucx_operation *operation, struct ucx_link *link,
                              void *descriptor, void *destination, size_t size)
{
    struct weft_buffer place = {.start = destination, .size = size};
    bool is_direct = ucx_operation_pin(operation, &place);
    ucp_request_param_t parameters = ucx_operation_parameters(operation);
    parameters.cb.recv_am = ucx_operation_on_receive;
    if (ucx.fills_directly && !is_direct) {
        parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
        parameters.datatype = ucx.frame_type;
        operation->destination = destination;
        destination = operation;
    }
    ucx_operation_add_request(operation,
                              ucp.am_recv_data_nbx(operation->instance->worker, descriptor,
                                                   destination, size, &parameters));
    return ucx_operation_start(operation, link);
}

/* NULL if the link has ended, or does so now. */
static struct ucx_operation *take_for_receiving(struct ucx_link *link, enum ucx_operation_type type)
{
    struct ucx_operation *operation =
        link->state == LINK_ENDED ? NULL : ucx_operation_take(ucx_owner_of(link), type);
    if (!operation)
        ucx_link_fail(link, UCS_ERR_NO_MEMORY);
    return operation;
}

ucs_status_t ucx_receive_begin(const struct ucx_arrival *arrival, void *descriptor, size_t size)
{
    struct ucx_link *link = arrival->link;
    struct ucx_operation *operation = take_for_receiving(link, OPERATION_RECEIVE);
    if (!operation)
        return UCS_ERR_REJECTED;
    memcpy(operation->header, arrival->header, arrival->header_size);
    operation->kind = arrival->kind;
    operation->header_size = arrival->header_size;
    operation->size = size;
    struct weft_buffer place = {.size = size};
    if (!ucx.host->place(link->endpoint.peer, arrival->kind, arrival->header, arrival->header_size,
                         &place) &&
        !(place.start = operation->heap = malloc(size))) {
        ucx_operation_release(operation);
        ucx_link_fail(link, UCS_ERR_NO_MEMORY);
        return UCS_ERR_REJECTED;
    }
    fetch(operation, link, descriptor, place.start, size);
    return UCS_OK;
}

void ucx_receive_end(const struct ucx_operation *operation, struct ucx_link *link)
{
    ucx_note_traffic(link, true); /* UCX now tells the sender */
    if (operation->type == OPERATION_ACCEPT)
        return;
    if (operation->heap)
        ucx.host->deliver(link->endpoint.peer, operation->kind, operation->header,
                          operation->header_size, operation->heap, operation->size);
    else
        ucx.host->placed(link->endpoint.peer, operation->kind, operation->header, operation->size);
}

ucs_status_t ucx_on_offer(void *instance, const void *header, size_t header_size, void *data,
                          size_t size, const ucp_am_recv_param_t *details)
{
    struct ucx_arrival frame;
    uint64_t name;
    if (!ucx_read_arrival(instance, header, header_size, &frame) ||
        frame.header_size < sizeof name || !(details->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV))
        return ucx_refusal(details);
    struct ucx_operation *offer = take_for_receiving(frame.link, OPERATION_OFFERED);
    if (!offer)
        return UCS_ERR_REJECTED;
    frame.header_size -= sizeof name;
    memcpy(&offer->offered.sender_operation, frame.header + frame.header_size, sizeof name);
    offer->offered.descriptor = data;
    offer->size = size;
    ucx_operation_attach(offer, frame.link);
    ucx_count_arrival(frame.link);
    ucx.host->deliver(frame.link->endpoint.peer, frame.kind, frame.header, frame.header_size,
                      &offer, sizeof(void *));
    return UCS_INPROGRESS;
}

enum weft_result ucx_accept(struct weft_offer *offer, const struct weft_buffer *data,
                            struct weft_completion *completion)
{
    struct ucx_operation *operation = (struct ucx_operation *)offer;
    struct ucx_link *link = operation->link;
    if (!link)
        return WEFT_FAILED;
    if (link->state == LINK_ENDED || data->size != operation->size) {
        ucx_link_lose(link, UCS_ERR_CONNECTION_RESET);
        return WEFT_FAILED;
    }
    ucx_operation_detach(operation);
    operation->type = OPERATION_ACCEPT;
    operation->completion = completion;
    return fetch(operation, link, operation->offered.descriptor, data->start, data->size);
}

void ucx_decline(struct weft_offer *offer)
{
    struct ucx_operation *operation = (struct ucx_operation *)offer;
    operation->is_declined = true;
    if (operation->link)
        ucx_send_control(operation->link, CONTROL_DECLINE, operation->offered.sender_operation,
                         (uintptr_t)operation);
}

void ucx_send_early_declines(struct ucx_link *link)
{
    for (struct ucx_operation *operation = link->operations; operation; operation = operation->next)
        if (operation->type == OPERATION_OFFERED && operation->is_declined)
            ucx_decline((struct weft_offer *)operation);
}

void ucx_handle_decline(struct ucx_link *link, const struct ucx_control *control)
{
    ((struct ucx_operation *)(uintptr_t)control->first)->is_declined = true;
    ucx_send_control(link, CONTROL_WITHDRAW, control->second, 0);
}

void ucx_handle_withdrawal(const struct ucx_control *control)
{
    struct ucx_operation *operation = (struct ucx_operation *)(uintptr_t)control->first;
    ucp.am_data_release(operation->instance->worker, operation->offered.descriptor);
    ucx_operation_detach(operation);
    ucx_operation_release(operation);
}
