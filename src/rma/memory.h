/* The memory of windows from MPI_Win_allocate and MPI_Win_allocate_shared. */
#pragma once

#include "rma/window.h"

/* What each member tells the others when a window is made. */
struct offer {
    struct context_id context;
    int64_t size, unit;
    int64_t alignment; /* of its memory */
    uint32_t window_number;
    uint32_t can_map;
};

/* Fills in this process's `alignment` and `can_map`. */
void memory_offer(const struct window *window, const struct info *info, struct offer *offer);

/* Collective over `comm`: maps the window if all can, and otherwise gives each member private
 * memory. An error may be this member's alone. */
int memory_provide(struct window *window, const struct offer *offers, struct comm *comm);

void memory_free(struct window *window);

/* Collective: whether it is true for all. */
int agree(struct comm *comm, bool *truth);
