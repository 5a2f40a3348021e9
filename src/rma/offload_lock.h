/* Locks that origins take by themselves, by updating the target's lock block.
 *
 * CPUs and the NIC each count their own holders, and exclude each other as in Dekker's algorithm: a
 * request adds itself on its side, then reads both, and withdraws if it sees a conflict or a queue.
 * It then takes a ticket on its side. Its turn comes after its side's earlier tickets and those
 * that the other side had before it took its own, so no two wait for each other and none starves.
 * When its turn has come it tries as before, until it holds the lock. Without atomics, a ticket is
 * the count that was last read, so several requests may have the same turn.
 *
 * Holders of the accumulate lock that use single atomics share it, but only within a side. */
#pragma once

#include "rma/access.h"

/* Wait until the lock is held. The target has a lock block here, or a route that is answered. */
int rma_offload_lock(struct window *window, struct rma_peer *target, bool may_bypass);
int rma_offload_unlock(struct window *window, struct rma_peer *target);

/* On the NIC's side, or on the CPUs' for a lock block that is mapped. */
int rma_accumulate_lock(struct window *window, struct rma_peer *target, enum rma_side side,
                        bool exclusive);
int rma_accumulate_unlock(struct window *window, struct rma_peer *target, enum rma_side side,
                          bool exclusive);

/* Whether this process's exclusive lock keeps all other ranks away, and their accumulates too. */
static inline bool rma_is_sole_origin(const struct rma_peer *target)
{
    return target->epoch == EPOCH_LOCK_HELD && target->exclusive;
}

/* For handlers, which cannot wait: takes this rank's own accumulate lock if it is free. If not, it
 * queues for it, and rma_handle_locked_out_frames runs in a later poll, with the lock held. */
bool rma_own_accumulate_lock_try(struct window *window);
void rma_own_accumulate_unlock(struct window *window);

/* Waits until the target has left the fence that this rank left last. */
int rma_offload_await_fence(struct window *window, struct rma_peer *target);
