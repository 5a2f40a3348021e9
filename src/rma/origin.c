/* Sending operations to a member, and taking its answers. */
#include "base/counter.h"
#include "base/parameter.h"
#include "datatype/serial.h"
#include "rma/protocol.h"

#include <stdlib.h>

enum {
    /* Beyond this many bytes in our backlog, or due from the member, a call waits for room. */
    CONGESTION = 2 * MIB,
    FRAME_COST = 128, /* what a frame counts as, besides its data */
};

/* A frame that waits for its answer. */
struct fetch {
    struct list link;
    struct typed_buffer result;
    int64_t from, size;
    struct request *request; /* on the last piece of its operation */
};

/* What a wait is for. */
struct debts {
    const struct member *member;
    uint64_t answers, bulks;
};

static struct pool fetch_pool = {
    .item_size = sizeof(struct fetch), .initial = 32, .increment = 256};

static void settle_oldest_fetch(struct outbound *out, int error)
{
    struct fetch *fetch = CONTAINER_OF(list_pop(&out->fetches), struct fetch, link);
    struct request *request = fetch->request;
    out->answered++;
    out->awaited -= fetch->size + FRAME_COST;
    if (fetch->result.type)
        datatype_release(fetch->result.type);
    pool_give(&fetch_pool, fetch);
    if (request)
        request_complete(request, error);
    else if (UNLIKELY(error))
        out->error = error;
}

bool origin_take_answer(struct member *member, bool refused, const void *data, size_t size)
{
    struct outbound *out = &member->out;
    if (UNLIKELY(list_is_empty(&out->fetches)))
        return false;
    const struct fetch *fetch = CONTAINER_OF(out->fetches.next, struct fetch, link);
    if (UNLIKELY(size > 0 && (int64_t)size != fetch->size))
        return false;
    const struct datatype *type = fetch->result.type;
    if (size > 0 && LIKELY(type->contiguous))
        copy_bytes(datatype_start(type, fetch->result.start) + fetch->from, data, size);
    else if (size > 0)
        datatype_unpack(type, fetch->result.start, fetch->from, data, fetch->size);
    if (UNLIKELY(refused))
        out->error = refuse_unattached(member);
    settle_oldest_fetch(out, UNLIKELY((int64_t)size < fetch->size) ? refuse_unattached(member) : 0);
    return true;
}

void origin_abandon(struct member *member, int error)
{
    while (!list_is_empty(&member->out.fetches))
        settle_oldest_fetch(&member->out, error);
    bulks_abandon(member, error);
}

/* Sends an OPERATION frame, and takes note of the answer that is due. */
static int send_frame(struct member *member, struct weft_peer *peer,
                      struct operation_header *header, const struct payload *payload,
                      struct typed_buffer result, struct request *request)
{
    struct outbound *out = &member->out;
    struct fetch *fetch = header->fetches ? pool_take(&fetch_pool) : NULL;
    if (UNLIKELY(header->fetches && !fetch))
        return fail_no_memory("a one-sided operation");
    int error = am_send(peer, rma_kinds.operation, header, payload, WEFT_MORE);
    if (UNLIKELY(error)) {
        if (fetch)
            pool_give(&fetch_pool, fetch);
        return error;
    }
    counters.rma_frames++;
    out->unconfirmed = !fetch;
    if (fetch) {
        *fetch = (struct fetch){
            .result = result, .from = header->from, .size = header->size, .request = request};
        if (result.type)
            datatype_retain(result.type);
        list_append(&out->fetches, &fetch->link);
        out->asked++;
        out->awaited += header->size + FRAME_COST;
    } else if (request) {
        request_complete(request, 0);
    }
    return 0;
}

int origin_ask_to_confirm(struct window *window, struct member *member)
{
    struct weft_peer *peer;
    if (!member->out.unconfirmed)
        return 0;
    struct operation_header header = {header_for(window, member), .fetches = true};
    TRY(member_peer(window, member, &peer));
    return send_frame(member, peer, &header, NULL, (struct typed_buffer){0}, NULL);
}

static bool debts_are_paid(void *argument)
{
    const struct debts *debts = argument;
    const struct outbound *out = &debts->member->out;
    return out->answered >= debts->answers &&
           (LIKELY(list_is_empty(&out->bulks)) || bulks_have_finished(debts->member, debts->bulks));
}

/* Other threads may go on with new operations meanwhile, which this one does not wait for. */
int origin_await(struct window *window, struct member *member)
{
    struct debts debts = {member, member->out.asked, member->out.bulks_started};
    if (!debts_are_paid(&debts))
        progress_wait(debts_are_paid, NULL, &debts);
    int error = member->out.error;
    member->out.error = 0;
    return error ? error : member_failure(window, member);
}

static NOINLINE int describe(struct window *window, struct member *member, struct weft_peer *peer,
                             struct datatype *type)
{
    void *description;
    struct type_header header = {.window = header_for(window, member)};
    TRY(datatype_serialise(type, &description, &header.size));
    int error = 0;
    for (struct payload piece = {.buffer = description}; !error && piece.offset < header.size;
         piece.offset += (int64_t)piece.size) {
        piece.size = MIN((size_t)(header.size - piece.offset), peer->rails[0]->frame_limit);
        error = am_send(peer, rma_kinds.type, &header, &piece, WEFT_MORE);
    }
    free(description);
    if (error) {
        peer_fail(peer, error); /* it has half a type */
        return error;
    }
    datatype_retain(type);
    if (member->out.described)
        datatype_release(member->out.described);
    member->out.described = type;
    return 0;
}

/* Names the target buffer in the header, by a predefined type if that can stand for it. */
static int address(struct window *window, const struct access *access, struct weft_peer *peer,
                   struct operation_header *header)
{
    struct datatype *type = access->type;
    bool as_bytes = access->op == WEFT_REPLACE || access->op == WEFT_NO_OP;
    const struct datatype *plain = as_bytes ? datatype_predefined(WEFT_BYTE) : type->basic;
    header->offset = access->offset;
    if (object_is_predefined(&type->object) && (!as_bytes || !type->contiguous)) {
        header->type = (uint8_t)type->object.index;
    } else if (type->contiguous && plain->contiguous && object_is_predefined(&plain->object)) {
        header->type = (uint8_t)plain->object.index;
        header->offset = (int64_t)((uint64_t)access->offset + (uint64_t)type->true_lower_bound);
    } else {
        header->type = DESCRIBED_TYPE;
        if (access->member->out.described != type)
            return describe(window, access->member, peer, type);
    }
    return 0;
}

static bool has_no_backlog(void *peer)
{
    return !am_has_backlog(peer);
}

static bool awaits_little(void *member)
{
    return ((struct member *)member)->out.awaited < CONGESTION;
}

/* Keeps a long series of operations from filling this process's memory, or the target's. */
static int ease_congestion(struct window *window, struct member *member, struct weft_peer *peer,
                           int64_t size)
{
    if (UNLIKELY(am_has_backlog(peer)) && (window->backlogged += size + FRAME_COST) > CONGESTION) {
        window->backlogged = 0;
        progress_wait(has_no_backlog, NULL, peer);
    }
    if (UNLIKELY(!awaits_little(member)))
        progress_wait(awaits_little, NULL, member);
    return member_failure(window, member);
}

static int send_pieces(struct window *window, const struct access *access, struct weft_peer *peer,
                       struct operation_header *header, struct request *request)
{
    int64_t limit = (int64_t)peer->rails[0]->frame_limit;
    int64_t step = LIKELY(access->size <= limit) ? limit : whole_elements(access->type, limit);
    for (; header->from < access->size; header->from += step) {
        header->size = MIN(step, access->size - header->from);
        struct payload payload = {access->source.type, access->source.start, header->from,
                                  (size_t)header->size};
        TRY(ease_congestion(window, access->member, peer, header->size));
        /* For each piece, since another thread may have described another type during a wait. */
        TRY(address(window, access, peer, header));
        TRY(send_frame(access->member, peer, header, access->op == WEFT_NO_OP ? NULL : &payload,
                       access->result, header->from + step >= access->size ? request : NULL));
    }
    return 0;
}

static int send_comparison(struct window *window, const struct access *access,
                           struct weft_peer *peer, struct operation_header *header)
{
    char operands[2 * COMPARAND_LIMIT];
    size_t size = (size_t)access->size;
    memcpy(operands, access->source.start, size);
    memcpy(operands + size, access->comparand, size);
    header->compares = true;
    header->size = access->size;
    TRY(ease_congestion(window, access->member, peer, access->size));
    TRY(address(window, access, peer, header));
    return send_frame(access->member, peer, header,
                      &(struct payload){.buffer = operands, .size = 2 * size}, access->result,
                      NULL);
}

/* A message has whole elements, which a put into a larger target buffer may not fill. */
static bool suits_message(const struct access *access)
{
    return !access->atomic && access->size >= parameters.rma_bulk_threshold &&
           access->size % access->type->size == 0;
}

int origin_send(struct window *window, const struct access *access, struct request *request)
{
    struct weft_peer *peer;
    TRY(member_peer(window, access->member, &peer));
    struct operation_header header = {header_for(window, access->member), .op = (uint8_t)access->op,
                                      .fetches = access->result.type != NULL,
                                      .whole = access->size};
    if (access->comparand)
        return send_comparison(window, access, peer, &header);
    bool remote = remote_is_possible(window, access, peer);
    if (LIKELY(!remote && !suits_message(access)))
        return send_pieces(window, access, peer, &header, request);
    TRY(address(window, access, peer, &header));
    return bulk_start(window, access, &header, remote ? peer->rails[0] : NULL, request);
}
