/* The active message handlers: each finds the window and the sender's rank, and dispatches. */
#include "rma/protocol.h"

#include "accelerator/ipc.h"
#include "p2p/am/stored_frame.h"
#include "rma/device_access.h"
#include "rma/device_copies.h"
#include "rma/early_frames.h"
#include "rma/fence.h"
#include "rma/lock.h"
#include "rma/lock_words.h"
#include "rma/offload_lock.h"
#include "rma/window_table.h"

#include <stdlib.h>

struct rma_kinds rma_kinds;

int rma_refuse_unattached(const struct rma_peer *target)
{
    return fail(WEFT_ERR_RMA_RANGE,
                "an access went to memory that rank %d has not attached to the window; use an "
                "address from MPI_Get_address on that rank, between its attach and detach",
                target->rank);
}

int rma_refuse_partial_put(const struct rma_peer *origin)
{
    return fail(WEFT_ERR_INTERN, "only a part of a long put from rank %d arrived; report this",
                origin->rank);
}

int rma_error_at_target(const struct rma_peer *target, const char *detail, size_t size)
{
    return fail(WEFT_ERR_OTHER, "a one-sided operation failed at its target, rank %d: %.*s",
                target->rank, (int)MIN(size, ERROR_DETAIL_SIZE), detail);
}

static int send_signal(struct window *window, struct rma_peer *other, enum rma_signal signal,
                       const struct am_payload *payload, unsigned hints)
{
    struct weft_peer *peer;
    struct rma_signal_header header = {rma_header_for(window, other), signal};
    TRY(rma_peer_connect(window, other, &peer));
    return am_send(peer, rma_kinds.signal, &header, payload, hints);
}

int rma_signal_send(struct window *window, struct rma_peer *other, enum rma_signal signal)
{
    return send_signal(window, other, signal, NULL, 0);
}

int rma_signal_send_with(struct window *window, struct rma_peer *other, enum rma_signal signal,
                         unsigned hints)
{
    return send_signal(window, other, signal, NULL, hints);
}

int rma_signal_send_count(struct window *window, struct rma_peer *other, enum rma_signal signal,
                          uint64_t count, unsigned hints)
{
    return send_signal(window, other, signal,
                       &(struct am_payload){.buffer = &count, .size = sizeof count}, hints);
}

static bool is_sender(const struct window *window, const struct rma_header *header,
                      const struct weft_peer *peer)
{
    return header->rank >= 0 && header->rank < window->size &&
           group_process(window->comm->group, header->rank) == peer->process;
}

/* Gives no window for a message that is malformed or is to be dropped. Ranks that do not know yet
 * that a window is broken go on sending, even after it has been freed here. */
static int identify(const struct weft_peer *peer, const struct rma_header *header,
                    struct window **window, struct rma_peer **sender)
{
    struct window *found = window_table_find(header->window_number);
    *window = NULL;
    if (UNLIKELY(found ? window_broken_error(found)
                       : window_number_was_issued(header->window_number)))
        return 0;
    if (UNLIKELY(!found || !found->link.next || !is_sender(found, header, peer)))
        return error_nonzero(am_malformed(peer, "a frame for a window that it does not share"));
    TRY(window_find_peer(found, header->rank, sender));
    *window = found;
    return 0;
}

/* For what the sender says as an origin, in the order of its epochs. */
static int follow_signal(struct window *window, struct rma_peer *origin, struct weft_peer *peer,
                         const struct rma_signal_header *header, const void *data, size_t size)
{
    struct rma_target_state *in = &origin->in;
    uint32_t signal = header->value;
    if (UNLIKELY(in->jobs > 0))
        return rma_store_signal_behind_jobs(origin, header, data, size);
    if (UNLIKELY(in->device_error) && (signal == SIGNAL_COMPLETE || signal == SIGNAL_IN_FENCE)) {
        window->device_error = in->device_error; /* as no reply follows these */
        in->device_error = 0;
    }
    uint64_t count = 0;
    if (size == sizeof count)
        memcpy(&count, data, size);
    if (signal <= SIGNAL_LOCK_EXCLUSIVE && in->lock_mode == LOCK_MODE_NONE)
        return rma_lock_handle_request(window, origin, signal);
    if (signal == SIGNAL_UNLOCK && in->lock_mode != LOCK_MODE_NONE)
        return rma_lock_handle_release(window, origin);
    if (signal == SIGNAL_START && in->posts > 0)
        in->posts--;
    else if (signal == SIGNAL_START)
        in->awaited = AWAITS_POST;
    else if (signal == SIGNAL_COMPLETE)
        window->pending_completes--;
    else if (signal == SIGNAL_AFTER_FENCE && count > 0)
        rma_await_fence(window, origin, count);
    else if (signal == SIGNAL_IN_FENCE && count > 0)
        rma_fence_signalled(window, origin, count);
    else
        return am_malformed(peer, "a window's signal out of turn");
    return 0;
}

/* Other origins may update this memory by themselves. */
static NOINLINE int accumulate_under_lock(struct window *window, struct rma_peer *origin,
                                          struct weft_peer *peer, const void *header,
                                          const void *data, size_t size)
{
    if (!rma_own_accumulate_lock_try(window))
        return rma_store_locked_out_frame(window, origin, header, data, size);
    int error = rma_target_handle_operation(window, origin, peer, header, data, size);
    rma_own_accumulate_unlock(window);
    return error;
}

static ALWAYS_INLINE int follow_frame(struct window *window, struct rma_peer *origin,
                                      struct weft_peer *peer, uint8_t kind, const void *header,
                                      const void *data, size_t size)
{
    if (kind == rma_kinds.operation && UNLIKELY(window->self.lock_block) &&
        ((const struct rma_operation_header *)header)->atomicity != NOT_ATOMIC)
        return accumulate_under_lock(window, origin, peer, header, data, size);
    if (kind == rma_kinds.operation)
        return rma_target_handle_operation(window, origin, peer, header, data, size);
    if (kind == rma_kinds.signal)
        return follow_signal(window, origin, peer, header, data, size);
    if (kind == rma_kinds.large)
        return rma_target_handle_large(window, origin, peer, header);
    vci_upgrade(); /* to make the datatype */
    return rma_target_handle_type(origin, peer, header, data, size);
}

int rma_handle_stored_frame(struct window *window, struct rma_peer *origin, struct weft_peer *peer,
                            const struct stored_frame *frame)
{
    return follow_frame(window, origin, peer, frame->kind, frame->header, frame->data, frame->size);
}

static ALWAYS_INLINE int handle_from_origin(struct weft_peer *peer, uint8_t kind,
                                            const void *header, const void *data, size_t size)
{
    struct window *window;
    struct rma_peer *origin;
    int error = identify(peer, header, &window, &origin);
    if (UNLIKELY(!window))
        return error;
    if (rma_frames_are_early(origin))
        return rma_store_early_frame(origin, kind, header, data, size);
    return follow_frame(window, origin, peer, kind, header, data, size);
}

static int handle_operation(struct weft_peer *peer, const void *header, const void *data,
                            size_t size)
{
    return handle_from_origin(peer, rma_kinds.operation, header, data, size);
}

static int handle_large(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    return handle_from_origin(peer, rma_kinds.large, header, data, size);
}

static int handle_type(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    return handle_from_origin(peer, rma_kinds.type, header, data, size);
}

static int handle_reply(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    struct window *window;
    struct rma_peer *target;
    int error = identify(peer, header, &window, &target);
    if (UNLIKELY(!window))
        return error;
    bool refused = ((const struct rma_signal_header *)header)->value;
    if (UNLIKELY(!rma_origin_handle_reply(target, refused, data, size)))
        return am_malformed(peer, "an answer that fits no one-sided operation");
    return 0;
}

static int handle_signal(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    struct window *window;
    struct rma_peer *sender;
    int error = identify(peer, header, &window, &sender);
    if (UNLIKELY(!window))
        return error;
    uint32_t signal = ((const struct rma_signal_header *)header)->value;
    if (signal == SIGNAL_POST) {
        sender->posts++;
    } else if (signal == SIGNAL_GRANT && sender->epoch == EPOCH_LOCK_REQUESTED) {
        sender->epoch = EPOCH_LOCK_HELD;
        rma_origin_note_open(sender);
    } else if (signal == SIGNAL_LOCK_DEFERRED && sender->epoch == EPOCH_LOCK_REQUESTED) {
        sender->out.lock_deferred = true;
    } else if (signal == SIGNAL_LOCK_RETRY) {
        error = rma_lock_handle_retry(window, sender);
    } else if (signal == SIGNAL_ROUTE_REQUEST) {
        error = rma_route_handle_request(window, sender, peer);
    } else if (signal == SIGNAL_ON_DEVICE && !sender->reachable) {
        rma_device_handle_announcement(sender, data, size);
    } else if (signal == SIGNAL_DEVICE_FAILED) {
        rma_device_note_error(sender, rma_error_at_target(sender, data, size));
    } else if (rma_frames_are_early(sender)) {
        error = rma_store_early_frame(sender, rma_kinds.signal, header, data, size);
    } else {
        error = follow_signal(window, sender, peer, header, data, size);
    }
    rma_handle_early_frames(window); /* of those that were granted the lock */
    return error;
}

static int handle_route(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    struct window *window;
    struct rma_peer *target;
    int error = identify(peer, header, &window, &target);
    return window ? rma_route_handle_item(target, peer, header, data, size) : error;
}

static int handle_word(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    struct window *window;
    struct rma_peer *origin;
    int error = identify(peer, header, &window, &origin);
    return window ? rma_word_handle_request(window, origin, peer, header) : error;
}

static int handle_word_reply(struct weft_peer *peer, const void *header, const void *data,
                             size_t size)
{
    struct window *window;
    struct rma_peer *target;
    int error = identify(peer, header, &window, &target);
    return window ? rma_word_handle_reply(target, peer, header, data, size) : error;
}

static int handle_wake(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)peer, (void)header, (void)data, (void)size;
    return 0;
}

static int handle_unmapped(struct weft_peer *peer, const void *bytes, const void *data, size_t size)
{
    (void)data, (void)size;
    const struct rma_header *header = bytes;
    struct window *window = window_table_find(header->window_number);
    struct rma_peer *sender;
    if (!window || !window->control || !is_sender(window, header, peer))
        return 0;
    TRY(window_find_peer(window, header->rank, &sender));
    window_peer_unmapped(sender);
    return 0;
}

static uint8_t register_ordered(uint8_t header_size, int (*handle)(struct weft_peer *, const void *,
                                                                   const void *, size_t))
{
    return am_register((struct am_handler){
        .header_size = header_size, .ordered = true, .per_vci = true, .handle = handle});
}

void rma_register_handlers(void)
{
    rma_kinds.operation = register_ordered(sizeof(struct rma_operation_header), handle_operation);
    rma_kinds.large = register_ordered(sizeof(struct rma_operation_header), handle_large);
    rma_kinds.type = register_ordered(sizeof(struct rma_type_header), handle_type);
    rma_kinds.reply = register_ordered(sizeof(struct rma_signal_header), handle_reply);
    rma_kinds.signal = register_ordered(sizeof(struct rma_signal_header), handle_signal);
    rma_kinds.route = register_ordered(sizeof(struct rma_route_header), handle_route);
    rma_kinds.wake = am_register((struct am_handler){
        .header_size = sizeof(struct rma_header), .per_vci = true, .handle = handle_wake});
    rma_kinds.unmapped = am_register((struct am_handler){
        .header_size = sizeof(struct rma_header), .may_be_lost = true, .handle = handle_unmapped});
    struct am_handler word = {.header_size = sizeof(struct rma_word_header),
                              .diagnostic = true,
                              .per_vci = true,
                              .handle = handle_word};
    rma_kinds.word = am_register(word);
    word.handle = handle_word_reply;
    rma_kinds.word_reply = am_register(word);
}

void rma_peer_cleanup(struct rma_peer *other)
{
    rma_discard_early_frames(other);
    if (other->out.cached_type)
        datatype_release(other->out.cached_type);
    if (other->in.cached_type)
        datatype_release(other->in.cached_type);
    if (other->in.rkey_holder)
        other->in.rkey_holder->rkeys_in_use--;
    if (other->in.export)
        ipc_export_end(other->in.export);
    rma_route_free(other);
    free(other->out.range);
    free(other->in.description);
}
