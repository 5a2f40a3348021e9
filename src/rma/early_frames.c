#include "rma/early_frames.h"

#include "p2p/am/stored_frame.h"
#include "rma/protocol.h"

#include <stdlib.h>

static struct rma_peer *origin_at(struct list *link)
{
    return CONTAINER_OF(link, struct rma_peer, in.early_link);
}

static struct stored_frame *take_oldest(struct rma_peer *origin)
{
    return CONTAINER_OF(list_pop(&origin->in.early_frames), struct stored_frame, link);
}

int rma_store_early_frame(struct rma_peer *origin, uint8_t kind, const void *header,
                          const void *data, size_t size)
{
    struct stored_frame *frame =
        stored_frame_create(kind, header, &(struct am_payload){.buffer = data, .size = size});
    if (!frame)
        return fail_no_memory("a one-sided operation that came before its epoch");
    list_append(&origin->in.early_frames, &frame->link);
    held_counters()->rma_early_frames++;
    return 0;
}

/* Any frames that are stored already came after it. */
static int store_first(struct rma_peer *origin, enum rma_awaited awaited, uint8_t kind,
                       const void *header, const void *data, size_t size)
{
    struct list *frames = &origin->in.early_frames;
    TRY(rma_store_early_frame(origin, kind, header, data, size));
    struct list *stored = frames->previous;
    list_remove(stored);
    list_append(frames->next, stored);
    origin->in.awaited = awaited;
    return 0;
}

int rma_store_signal_behind_jobs(struct rma_peer *origin, const void *header, const void *data,
                                 size_t size)
{
    return store_first(origin, AWAITS_DEVICE, rma_kinds.signal, header, data, size);
}

int rma_store_locked_out_frame(struct window *window, struct rma_peer *origin, const void *header,
                               const void *data, size_t size)
{
    TRY(store_first(origin, AWAITS_ACCUMULATE_LOCK, rma_kinds.operation, header, data, size));
    list_append(&window->own_lock.locked_out_origins, &origin->in.early_link);
    return 0;
}

void rma_handle_locked_out_frames(struct window *window)
{
    while (!list_is_empty(&window->own_lock.locked_out_origins))
        rma_epoch_opened(window, origin_at(list_pop(&window->own_lock.locked_out_origins)));
    rma_handle_early_frames(window);
}

void rma_await_fence(struct window *window, struct rma_peer *origin, uint64_t fences)
{
    assert(origin->in.awaited == AWAITS_NOTHING);
    if (fences <= window->fences)
        return;
    origin->in.awaited = AWAITS_FENCE;
    origin->in.awaited_fences = fences;
    list_append(&window->fence_waiters, &origin->in.early_link);
}

void rma_epoch_opened(struct window *window, struct rma_peer *origin)
{
    bool was_stopped = origin->in.awaited != AWAITS_NOTHING;
    origin->in.awaited = AWAITS_NOTHING;
    if (was_stopped && !list_is_empty(&origin->in.early_frames))
        list_append(&window->opened_origins, &origin->in.early_link);
}

/* Stops at a frame that begins a later epoch, if that is not open yet. */
static void handle_frames_of(struct window *window, struct rma_peer *origin)
{
    struct weft_peer *peer = rma_peer_connection(window, origin);
    while (origin->in.awaited == AWAITS_NOTHING && !list_is_empty(&origin->in.early_frames)) {
        struct stored_frame *frame = take_oldest(origin);
        int error = 0;
        if (!peer->error && !window_broken_error(window))
            error = rma_handle_stored_frame(window, origin, peer, frame);
        free(frame);
        if (error)
            peer_fail(peer, error);
    }
}

void rma_handle_early_frames(struct window *window)
{
    while (!list_is_empty(&window->opened_origins))
        handle_frames_of(window, origin_at(list_pop(&window->opened_origins)));
}

void rma_fence_passed(struct window *window)
{
    window->fences++;
    if (window->self.lock_block)
        atomic_store((_Atomic uint64_t *)&window->self.lock_block->fences, window->fences);
    LIST_FOR_EACH_SAFE (link, &window->fence_waiters) {
        if (origin_at(link)->in.awaited_fences > window->fences)
            continue;
        list_remove(link);
        rma_epoch_opened(window, origin_at(link));
    }
    rma_handle_early_frames(window);
}

void rma_discard_early_frames(struct rma_peer *origin)
{
    while (!list_is_empty(&origin->in.early_frames))
        free(take_oldest(origin));
}
