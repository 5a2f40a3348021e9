/* Puts and gets that are not copied into frames. On a fabric, one may be a remote write or read.
 * Otherwise its data is an ordinary message, and so is striped over rails or copied once between
 * processes, and the target acknowledges a put with an empty message. Messages to the target have
 * an even tag, and those from it the next one. */
#include "base/counter.h"
#include "p2p/p2p.h"
#include "p2p/rdma_access.h"
#include "rma/protocol.h"

#include <limits.h>
#include <stdlib.h>

struct bulk {
    struct window *window;
    struct member *member;
    struct datatype *type;
    struct request data, acknowledgement;
    int tag;
    int unfinished; /* requests, and one more while they are being started */
    int error;
    int64_t expected; /* bytes of a put, at the target; 0 if it is refused */

    /* At the origin. */
    struct list link; /* next is NULL at the target */
    uint64_t number;
    struct operation_header header;
    void *start;
    struct rdma_access remote;
    struct request *request;
};

bool bulks_have_finished(const struct member *member, uint64_t count)
{
    const struct list *bulks = &member->out.bulks;
    return list_is_empty(bulks) || CONTAINER_OF(bulks->next, struct bulk, link)->number >= count;
}

static void finish_part(struct bulk *bulk)
{
    if (--bulk->unfinished > 0)
        return;
    if (!bulk->link.next) {
        bulk->window->bulks_served--;
    } else {
        list_remove(&bulk->link);
        if (bulk->request)
            request_complete(bulk->request, bulk->error);
        else if (bulk->error)
            bulk->member->out.error = bulk->error;
    }
    datatype_release(bulk->type);
    free(bulk);
}

static void note_completion(struct request *request)
{
    struct bulk *bulk = request->state;
    if (request->status.error)
        bulk->error = request->status.error;
    finish_part(bulk);
}

static void note_fetched(struct request *request)
{
    struct bulk *bulk = request->state;
    if (!request->status.error && request->status.bytes < bulk->header.whole)
        bulk->error = refuse_unattached(bulk->member);
    note_completion(request);
}

/* Starts the data's message, or with no buffer the acknowledgement's. */
static int start_message(struct bulk *bulk, const struct typed_buffer *buffer, int64_t size,
                         bool sending, void (*on_complete)(struct request *request))
{
    struct request *request = buffer ? &bulk->data : &bulk->acknowledgement;
    struct comm *comm = bulk->window->comm;
    void *start = buffer ? buffer->start : NULL;
    int64_t count = size > 0 ? size / bulk->type->size : 0;
    bool at_origin = bulk->link.next != NULL;
    int rank = bulk->member->rank, tag = bulk->tag + (sending != at_origin);
    request_prepare(request);
    request->on_complete = on_complete;
    request->state = bulk;
    bulk->unfinished++;
    int error = sending ? p2p_start_send(start, count, bulk->type, rank, tag, comm,
                                         CHANNEL_INTERNAL, 0, request)
                        : p2p_start_receive(start, count, bulk->type, rank, tag, comm,
                                            CHANNEL_INTERNAL, request);
    bulk->unfinished -= error != 0;
    return error;
}

/* A refused put is truncated on purpose, and the origin hears of that by a frame. */
static int check_arrival(const struct bulk *bulk, const struct status *status)
{
    if (bulk->expected == 0)
        return 0;
    if (status->error || status->bytes >= bulk->expected)
        return status->error;
    return fail(WEFT_ERR_INTERN, "only a part of a long put from rank %d arrived; report this",
                bulk->member->rank);
}

/* Nobody else could tell the peer that it waits in vain, unless the window is broken. */
static void give_up_on(struct weft_peer *peer, int error)
{
    if (error && !is_ft_error(error))
        peer_fail(peer, error);
}

static void acknowledge(struct request *request)
{
    struct bulk *bulk = request->state;
    struct weft_peer *peer = processes.peers[member_process(bulk->window, bulk->member)];
    int error = check_arrival(bulk, &request->status);
    if (!error)
        error = start_message(bulk, NULL, 0, true, note_completion);
    give_up_on(peer, error);
    finish_part(bulk);
}

static struct bulk *bulk_create(struct window *window, struct member *member, struct datatype *type,
                                int tag)
{
    struct bulk *bulk = malloc(sizeof *bulk);
    if (!bulk)
        return NULL;
    *bulk = (struct bulk){
        .window = window, .member = member, .type = type, .tag = tag, .unfinished = 1};
    datatype_retain(type);
    return bulk;
}

static int send_as_message(struct bulk *bulk)
{
    struct weft_peer *peer = processes.peers[member_process(bulk->window, bulk->member)];
    struct typed_buffer buffer = {bulk->start, bulk->type};
    bool putting = !bulk->header.fetches;
    bulk->header.from = bulk->tag;
    TRY(am_send(peer, rma_kinds.bulk, &bulk->header, NULL, WEFT_MORE));
    counters.rma_bulk_transfers++;
    /* Only an answer would tell of a refusal. */
    bulk->member->out.unconfirmed |= bulk->window->flavor == WEFT_WIN_FLAVOR_DYNAMIC;
    int64_t room = (int64_t)round_up((size_t)bulk->header.whole, (size_t)bulk->type->size);
    int error =
        start_message(bulk, &buffer, room, putting, putting ? note_completion : note_fetched);
    if (!error && putting)
        error = start_message(bulk, NULL, 0, false, note_completion);
    give_up_on(peer, error);
    return error;
}

static void end_remote_access(struct rdma_access *remote, bool succeeded)
{
    struct bulk *bulk = CONTAINER_OF(remote, struct bulk, remote);
    counters.rma_remote_accesses += succeeded;
    if (!succeeded)
        bulk->error = send_as_message(bulk);
    finish_part(bulk);
}

/* False if the rail is busy, for which a message can wait. */
static bool start_remote_access(struct bulk *bulk, struct weft_endpoint *rail)
{
    struct outbound *out = &bulk->member->out;
    /* Some cards complete a write before it is visible, but keep a later frame behind it. */
    out->unconfirmed |= !bulk->header.fetches;
    bulk->remote = (struct rdma_access){.rail = rail,
                                        .put = !bulk->header.fetches,
                                        .local = datatype_start(bulk->type, bulk->start),
                                        .remote = out->remote_base + (uint64_t)bulk->header.offset,
                                        .size = (size_t)bulk->header.whole,
                                        .ended = end_remote_access};
    memcpy(bulk->remote.key, out->key, sizeof out->key);
    bulk->unfinished++;
    if (rdma_access_start(&bulk->remote))
        return true;
    rdma_access_abandon(&bulk->remote);
    bulk->unfinished--;
    return false;
}

int bulk_start(struct window *window, const struct access *access,
               const struct operation_header *header, struct weft_endpoint *fabric,
               struct request *request)
{
    struct outbound *out = &access->member->out;
    struct typed_buffer buffer = header->fetches ? access->result : access->source;
    int tag = (int)(out->bulks_started % (INT_MAX / 2)) * 2;
    struct bulk *bulk = bulk_create(window, access->member, buffer.type, tag);
    if (!bulk)
        return fail_no_memory("a one-sided operation");
    bulk->number = out->bulks_started++;
    bulk->header = *header;
    bulk->start = buffer.start;
    list_append(&out->bulks, &bulk->link);
    int error = fabric && start_remote_access(bulk, fabric) ? 0 : send_as_message(bulk);
    if (!error)
        bulk->request = request;
    finish_part(bulk);
    return error;
}

void bulks_abandon(struct member *member, int error)
{
    LIST_FOR_EACH_SAFE (link, &member->out.bulks) {
        struct bulk *bulk = CONTAINER_OF(link, struct bulk, link);
        if (!bulk->remote.registration)
            continue;
        rdma_access_abandon(&bulk->remote);
        bulk->error = error;
        finish_part(bulk);
    }
}

int bulk_serve(struct window *window, struct member *member, struct typed_buffer buffer,
               int64_t size, bool fetches, int tag)
{
    struct bulk *bulk = bulk_create(window, member, buffer.type, tag);
    if (!bulk)
        return fail_no_memory("a one-sided operation");
    window->bulks_served++;
    bulk->expected = size;
    int error =
        start_message(bulk, &buffer, size, fetches, fetches ? note_completion : acknowledge);
    finish_part(bulk);
    return error;
}
