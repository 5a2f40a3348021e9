/* An origin does not wait for its epoch to open at the target. It names what opens it (a fence, a
 * post or a lock) and sends its operations right behind. If that has yet to happen, the target
 * stores these early frames, and handles them in order afterwards. The origin limits their bytes.
 */
#pragma once

#include "rma/window.h"

static inline bool rma_frames_are_early(const struct rma_peer *origin)
{
    return origin->in.awaited != AWAITS_NOTHING || !list_is_empty(&origin->in.early_frames);
}

int rma_store_early_frame(struct rma_peer *origin, uint8_t kind, const void *header,
                          const void *data, size_t size);

/* For an accumulate that finds the accumulate lock taken. It and the origin's later frames are
 * stored until the second function is called. */
int rma_store_locked_out_frame(struct window *window, struct rma_peer *origin, const void *header,
                               const void *data, size_t size);
void rma_handle_locked_out_frames(struct window *window);

/* Likewise, until the origin's last job has ended (device_target.h). */
int rma_store_signal_behind_jobs(struct rma_peer *origin, const void *header, const void *data,
                                 size_t size);

/* The origin's next frames are early until this rank has left that many fences. */
void rma_await_fence(struct window *window, struct rma_peer *origin, uint64_t fences);

/* What the origin awaited has happened. Call rma_handle_early_frames before letting go of the lock.
 */
void rma_epoch_opened(struct window *window, struct rma_peer *origin);

/* A frame that cannot be handled makes its sender count as failed. */
void rma_handle_early_frames(struct window *window);

/* Counts a fence that this rank leaves, and handles the frames that waited for it. */
void rma_fence_passed(struct window *window);

void rma_discard_early_frames(struct rma_peer *origin);
