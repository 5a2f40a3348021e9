/* Allocating the memory of MPI_Win_allocate and MPI_Win_allocate_shared. */
#pragma once

#include "rma/window.h"

/* What the ranks allgather when a window is created. */
struct rma_rank_info {
    struct context_id context;
    int64_t size, unit;
    int64_t alignment; /* of its memory */
    uint32_t window_number;
    uint32_t can_map;
};

/* Fills in this process's `alignment` and `can_map`. */
void rma_memory_prepare(const struct window *window, const struct info *info,
                        struct rma_rank_info *own);

/* Collective over `comm`: maps the window if all ranks can, and otherwise gives each rank private
 * memory. An error may occur on this rank alone. */
int rma_memory_allocate(struct window *window, const struct rma_rank_info *infos,
                        struct comm *comm);

void rma_memory_free(struct window *window);

/* Collective: the logical and of `truth` over all ranks. */
int rma_all_true(struct comm *comm, bool *truth);
