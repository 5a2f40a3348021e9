/* Completing this process's operations on a window. */
#pragma once

#include "rma/window.h"

/* A set of targets: the listed ranks or, with no list, `count` ranks from `first` on. */
struct rma_target_set {
    const int *ranks;
    int first, count;
};

static inline struct rma_target_set all_targets(const struct window *window)
{
    return (struct rma_target_set){.count = window->size};
}

static inline struct rma_peer *target_at(const struct window *window, struct rma_target_set targets,
                                         int position)
{
    return &window->peers[targets.ranks ? targets.ranks[position] : targets.first + position];
}

/* Makes direct stores visible to all before anything that follows. */
static inline void fence_stores(struct window *window)
{
    if (window->stores_unfenced)
        atomic_thread_fence(memory_order_seq_cst);
    else
        atomic_thread_fence(memory_order_acquire);
    window->stores_unfenced = false;
}

/* Waits until the program may reuse the operations' buffers. */
int rma_complete_locally(struct window *window, struct rma_target_set targets);

/* Waits until the operations have also taken effect at their targets. */
int rma_complete_remotely(struct window *window, struct rma_target_set targets);
