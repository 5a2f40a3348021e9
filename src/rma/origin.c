/* The origin's side of the protocol: sending operations to a target, and handling its replies. */
#include "accelerator/copy.h"
#include "base/parameter.h"
#include "datatype/serialise.h"
#include "rma/device_copies.h"
#include "rma/protocol.h"
#include "rma/wait_reasons.h"

#include <assert.h>
#include <stdlib.h>

enum {
    /* A call waits once this many bytes are in our backlog, or are outstanding from the target. */
    THROTTLE_BYTES = 2 * MIB,
    EARLY_BYTES = 64 * KIB, /* likewise, that the target may have to store until the epoch opens */
    FRAME_COST = 128,       /* what a frame counts as, besides its data */
    DEVICE_BYTES = MIB,     /* between waits for a device, at either end, to catch up */
    DEVICE_FRAME_COST = 8 * KIB,
};

/* An OPERATION that waits for its reply. */
struct rma_fetch {
    struct list link;
    struct rma_buffer result;
    int64_t from, size;
    struct pool *pool;
    struct request *request; /* on the last fragment of its operation */
};

/* The numbers of replies and of finished large transfers that a flush waits for. */
struct rma_flush_wait {
    const struct window *window;
    const struct rma_peer *target;
    uint64_t replies, large_transfers;
};

static struct {
    OWN_CACHE_LINES struct pool pool;
} fetch_pools[VCI_LIMIT];

static struct pool *fetch_pool_of(const struct weft_peer *peer)
{
    struct pool *pool = &fetch_pools[peer->vci].pool;
    if (UNLIKELY(pool->item_size == 0))
        *pool =
            (struct pool){.item_size = sizeof(struct rma_fetch), .initial = 32, .increment = 256};
    return pool;
}

static void complete_oldest_fetch(struct rma_peer *target, int error)
{
    struct rma_origin_state *out = &target->out;
    assert(out->replies < out->fetches_sent);
    struct rma_fetch *fetch = CONTAINER_OF(list_pop(&out->fetches), struct rma_fetch, link);
    struct request *request = fetch->request;
    const void *result = fetch->result.start;
    out->replies++;
    out->fetch_bytes -= fetch->size + FRAME_COST;
    assert(out->fetch_bytes >= 0);
    if (fetch->result.type)
        datatype_release(fetch->result.type);
    pool_give(fetch->pool, fetch);
    if (request && UNLIKELY(is_on_device(result)))
        rma_device_fail_after_deliveries(target, result, request,
                                         error ? error : out->device_error);
    else if (request)
        request_complete(request, error ? error : out->device_error);
    else if (UNLIKELY(error))
        out->error = error;
}

/* The copy takes over the request. */
static NOINLINE void deliver_to_device(struct rma_peer *target, struct rma_fetch *fetch,
                                       const void *data)
{
    int error =
        rma_device_deliver(target, fetch->result, fetch->from, data, fetch->size, fetch->request);
    if (error)
        rma_device_note_error(target, error);
    else
        fetch->request = NULL;
}

static COLD int error_of_empty_reply(const struct rma_peer *target)
{
    return target->out.device_error ? target->out.device_error : rma_refuse_unattached(target);
}

bool rma_origin_handle_reply(struct rma_peer *target, bool refused, const void *data, size_t size)
{
    struct rma_origin_state *out = &target->out;
    if (UNLIKELY(list_is_empty(&out->fetches)))
        return false;
    struct rma_fetch *fetch = CONTAINER_OF(out->fetches.next, struct rma_fetch, link);
    if (UNLIKELY(size > 0 && (int64_t)size != fetch->size))
        return false;
    rma_origin_note_open(target); /* as an epoch begins with no fetch outstanding */
    const struct datatype *type = fetch->result.type;
    if (size > 0 && UNLIKELY(is_on_device(fetch->result.start)))
        deliver_to_device(target, fetch, data);
    else if (size > 0 && LIKELY(type->contiguous))
        copy_bytes(datatype_start(type, fetch->result.start) + fetch->from, data, size);
    else if (size > 0)
        datatype_unpack(type, fetch->result.start, fetch->from, data, fetch->size);
    if (UNLIKELY(refused))
        out->error = rma_refuse_unattached(target);
    complete_oldest_fetch(target,
                          UNLIKELY((int64_t)size < fetch->size) ? error_of_empty_reply(target) : 0);
    return true;
}

void rma_origin_fail_all(struct rma_peer *target, int error)
{
    while (!list_is_empty(&target->out.fetches))
        complete_oldest_fetch(target, error);
}

/* Sends an OPERATION, and records the fetch if it needs a reply. */
static int send_frame(struct rma_peer *target, struct weft_peer *peer,
                      struct rma_operation_header *header, const struct am_payload *payload,
                      struct rma_buffer result, struct request *request)
{
    bool is_flush = header->size == 0;
    struct rma_origin_state *out = &target->out;
    struct pool *pool = header->fetches ? fetch_pool_of(peer) : NULL;
    struct rma_fetch *fetch = pool ? pool_take(pool) : NULL;
    if (UNLIKELY(header->fetches && !fetch))
        return fail_no_memory("a one-sided operation");
    int error = am_send(peer, rma_kinds.operation, header, payload, is_flush ? 0 : RMA_NOT_URGENT);
    if (UNLIKELY(error)) {
        if (fetch)
            pool_give(pool, fetch);
        return error;
    }
    held_counters()->rma_frames++;
    held_counters()->rma_acknowledgements += is_flush;
    out->needs_flush = !fetch;
    out->signal_in_flight &= !fetch;
    if (fetch) {
        *fetch = (struct rma_fetch){.result = result,
                                    .from = header->from,
                                    .size = header->size,
                                    .pool = pool,
                                    .request = request};
        if (result.type)
            datatype_retain(result.type);
        list_append(&out->fetches, &fetch->link);
        out->fetches_sent++;
        out->fetch_bytes += header->size + FRAME_COST;
    } else if (request) {
        request_complete(request, 0);
    }
    return 0;
}

int rma_origin_start_flush(struct window *window, struct rma_peer *target)
{
    struct weft_peer *peer;
    if (!rma_origin_needs_flush(target))
        return 0;
    struct rma_operation_header header = {rma_header_for(window, target), .fetches = true};
    TRY(rma_peer_connect(window, target, &peer));
    TRY(rma_origin_announce_fence(window, target)); /* as the reply says that the epoch is open */
    return send_frame(target, peer, &header, NULL, (struct rma_buffer){0}, NULL);
}

static bool flush_is_complete(void *argument)
{
    const struct rma_flush_wait *wait = argument;
    const struct rma_origin_state *out = &wait->target->out;
    return out->replies >= wait->replies &&
           (LIKELY(list_is_empty(&out->large_transfers)) ||
            rma_large_have_finished(wait->target, wait->large_transfers));
}

/* The rank that has failed may hold the lock, or keep the target from opening the epoch. */
static bool flush_is_over(void *argument)
{
    const struct rma_flush_wait *wait = argument;
    return flush_is_complete(argument) || (wait->window->failure && wait->target->out.awaited);
}

static void describe_flush(void *argument, struct wait_reason *reason)
{
    const struct rma_flush_wait *wait = argument;
    rma_describe_opening_wait(wait->window, wait->target, reason);
}

static int wait_for_flush(struct window *window, struct rma_peer *target, uint64_t large_transfers)
{
    struct rma_flush_wait wait = {window, target, target->out.fetches_sent, large_transfers};
    if (flush_is_complete(&wait))
        return 0;
    progress_wait(flush_is_over, target->out.awaited ? describe_flush : NULL, &wait);
    if (flush_is_complete(&wait))
        return 0;
    rma_origin_note_open(target);
    rma_origin_fail_all(target, window->failure);
    if (window_broken_error(window)) /* and so its messages end too */
        progress_wait(flush_is_complete, NULL, &wait);
    return window->failure;
}

/* Other threads may go on with new operations meanwhile, which this one does not wait for. */
int rma_origin_wait(struct window *window, struct rma_peer *target)
{
    int error = wait_for_flush(window, target, target->out.large_started);
    rma_device_await_copies(target);
    KEEP_FIRST(error, target->out.error);
    target->out.error = target->out.device_error = 0;
    return error ? error : rma_peer_error(window, target);
}

int rma_origin_await_opening(struct window *window, struct rma_peer *target)
{
    if (target->out.awaited == AWAITS_NOTHING)
        return 0;
    target->out.needs_flush |= list_is_empty(&target->out.fetches);
    window_mark_pending(window, target);
    TRY(rma_origin_start_flush(window, target));
    return wait_for_flush(window, target, 0);
}

int rma_origin_limit_early(struct window *window, struct rma_peer *target, int64_t size)
{
    if (UNLIKELY(target->out.early_bytes + size > EARLY_BYTES))
        TRY(rma_origin_await_opening(window, target));
    if (target->out.awaited)
        target->out.early_bytes += size + FRAME_COST;
    return 0;
}

int rma_origin_announce_fence(struct window *window, struct rma_peer *target)
{
    struct rma_origin_state *out = &target->out;
    if (out->announced_fence >= window->fence_to_announce || target->reachable)
        return 0;
    TRY(rma_signal_send_count(window, target, SIGNAL_AFTER_FENCE, window->fence_to_announce,
                              RMA_NOT_URGENT));
    out->announced_fence = window->fence_to_announce;
    if (out->awaited == AWAITS_NOTHING)
        out->awaited = AWAITS_FENCE;
    return 0;
}

static NOINLINE int send_datatype(struct window *window, struct rma_peer *target,
                                  struct weft_peer *peer, struct datatype *type)
{
    void *description;
    struct rma_type_header header = {.window = rma_header_for(window, target)};
    TRY(datatype_serialise(type, &description, &header.size));
    int error = 0;
    for (struct am_payload piece = {.buffer = description}; !error && piece.offset < header.size;
         piece.offset += (int64_t)piece.size) {
        piece.size = MIN((size_t)(header.size - piece.offset), peer->rails[0]->frame_limit);
        error = am_send(peer, rma_kinds.type, &header, &piece, RMA_NOT_URGENT);
    }
    free(description);
    target->out.early_bytes += target->out.awaited ? header.size : 0;
    if (error) {
        peer_fail(peer, error); /* it has half a type */
        return error;
    }
    datatype_retain(type);
    if (target->out.cached_type)
        datatype_release(target->out.cached_type);
    target->out.cached_type = type;
    return 0;
}

/* Names the target buffer in the header, by a predefined type if that can stand for it. */
static int set_target_buffer(struct window *window, const struct rma_access *access,
                             struct weft_peer *peer, struct rma_operation_header *header)
{
    struct datatype *type = access->type;
    bool as_bytes = access->op == WEFT_REPLACE || access->op == WEFT_NO_OP;
    const struct datatype *plain = as_bytes ? datatype_predefined(WEFT_BYTE) : type->basic;
    header->offset = access->offset;
    if (object_is_predefined(&type->object) && (!as_bytes || !type->contiguous)) {
        header->type = (uint8_t)type->object.index;
    } else if (datatype_is_contiguous(type, access->size) && plain->contiguous &&
               object_is_predefined(&plain->object)) {
        header->type = (uint8_t)plain->object.index;
        header->offset = (int64_t)((uint64_t)access->offset + (uint64_t)type->true_lower_bound);
    } else {
        header->type = CACHED_TYPE;
        if (access->target->out.cached_type != type)
            return send_datatype(window, access->target, peer, type);
    }
    return 0;
}

static bool has_no_backlog(void *peer)
{
    return !am_has_backlog(peer);
}

static bool is_below_fetch_limit(void *target)
{
    return ((struct rma_peer *)target)->out.fetch_bytes < THROTTLE_BYTES;
}

/* Handlers take frames faster than a device does their work, so the transport holds nobody back.
 * The wait is for the flush of the time before, which leaves the target with work meanwhile. */
static NOINLINE int throttle_for_device(struct window *window, struct rma_peer *target,
                                        int64_t size)
{
    if ((target->out.device_bytes += size + DEVICE_FRAME_COST) < DEVICE_BYTES)
        return 0;
    target->out.device_bytes = 0;
    TRY(wait_for_flush(window, target, 0));
    rma_device_await_copies(target);
    return rma_origin_start_flush(window, target);
}

/* Keeps a long series of operations from filling this process's memory, or the target's. */
static int throttle(struct window *window, const struct rma_access *access, struct weft_peer *peer,
                    int64_t size)
{
    struct rma_peer *target = access->target;
    if (UNLIKELY(target->has_device_memory || is_on_device(access->result.start)))
        TRY(throttle_for_device(window, target, size));
    TRY(rma_origin_limit_early(window, target, size));
    if (UNLIKELY(am_has_backlog(peer)) &&
        (window->backlogged += size + FRAME_COST) > THROTTLE_BYTES) {
        window->backlogged = 0;
        progress_wait(has_no_backlog, NULL, peer);
    }
    if (UNLIKELY(!is_below_fetch_limit(target)))
        progress_wait(is_below_fetch_limit, NULL, target);
    return rma_peer_error(window, target);
}

int rma_origin_send_fragments(struct window *window, const struct rma_access *access,
                              struct weft_peer *peer, struct rma_operation_header *header,
                              int64_t end, struct request *request)
{
    int64_t limit = (int64_t)peer->rails[0]->frame_limit;
    int64_t step = LIKELY(access->size <= limit) ? limit : whole_elements(access->type, limit);
    for (; header->from < end; header->from += header->size) {
        header->size = MIN(step, end - header->from);
        struct am_payload payload = {access->source.type, access->source.start, header->from,
                                     (size_t)header->size};
        TRY(throttle(window, access, peer, header->size));
        /* For each fragment, since another thread may have sent another datatype during a wait. */
        TRY(set_target_buffer(window, access, peer, header));
        window_mark_pending(window, access->target);
        TRY(send_frame(access->target, peer, header, access->op == WEFT_NO_OP ? NULL : &payload,
                       access->result,
                       header->from + header->size == access->size ? request : NULL));
    }
    return 0;
}

static int read_operand(void *to, const void *from, int64_t size)
{
    if (UNLIKELY(is_on_device(from)))
        return device_copy_and_wait(typed_bytes(from), typed_bytes(to), size);
    memcpy(to, from, (size_t)size);
    return 0;
}

static int send_compare_and_swap(struct window *window, const struct rma_access *access,
                                 struct weft_peer *peer, struct rma_operation_header *header)
{
    char operands[2 * COMPARAND_LIMIT];
    size_t size = (size_t)access->size;
    assert(size <= COMPARAND_LIMIT);
    TRY(read_operand(operands, access->source.start, access->size));
    TRY(read_operand(operands + size, access->comparand, access->size));
    header->atomicity = COMPARES;
    header->size = access->size;
    TRY(throttle(window, access, peer, access->size));
    TRY(set_target_buffer(window, access, peer, header));
    window_mark_pending(window, access->target);
    return send_frame(access->target, peer, header,
                      &(struct am_payload){.buffer = operands, .size = 2 * size}, access->result,
                      NULL);
}

/* A message has whole elements, which a put into a larger target buffer may not fill. */
static bool suits_message(const struct rma_access *access)
{
    return !access->atomic && access->size >= parameters.rma_bulk_threshold &&
           access->size % access->type->size == 0;
}

int rma_origin_send_large(struct window *window, const struct rma_access *access,
                          struct weft_peer *peer, struct rma_operation_header *header,
                          struct request *request)
{
    TRY(request ? rma_origin_await_opening(window, access->target)
                : rma_origin_limit_early(window, access->target, 0));
    TRY(set_target_buffer(window, access, peer, header));
    return rma_large_start(window, access, header, request);
}

int rma_origin_send(struct window *window, const struct rma_access *access, struct weft_peer *peer,
                    struct request *request)
{
    TRY(rma_origin_announce_fence(window, access->target));
    /* A wait for the request could not say that it hangs on the lock. */
    if (request && access->result.type)
        TRY(rma_origin_await_opening(window, access->target));
    struct rma_operation_header header = {
        rma_header_for(window, access->target), .op = (uint8_t)access->op,
        .fetches = access->result.type != NULL,
        .atomicity = access->atomic ? ACCUMULATES : NOT_ATOMIC, .whole = access->size};
    if (access->comparand)
        return send_compare_and_swap(window, access, peer, &header);
    if (UNLIKELY(suits_message(access)))
        return rma_origin_send_large(window, access, peer, &header, request);
    if (UNLIKELY(rma_buffer_is_on_device(access->source)))
        return rma_send_from_device(window, access, peer, &header, request);
    return rma_origin_send_fragments(window, access, peer, &header, access->size, request);
}
