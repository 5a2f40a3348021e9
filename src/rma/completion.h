/* Completing this process's operations on a window. */
#pragma once

#include "rma/window.h"

/* Some members: those of the listed ranks or, with no list, `count` from `first` on. */
struct members {
    const int *ranks;
    int first, count;
};

static inline struct members all_members(const struct window *window)
{
    return (struct members){.count = window->size};
}

static inline struct member *member_among(const struct window *window, struct members members,
                                          int position)
{
    return &window->members[members.ranks ? members.ranks[position] : members.first + position];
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

/* Until the program may use their buffers again. */
int complete_locally(struct window *window, struct members members);

/* Until they have taken effect at their targets, too. */
int complete_remotely(struct window *window, struct members members);
