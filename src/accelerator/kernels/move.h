/* The kernel that copies packed bytes from one layout to another. Each thread moves one unit, so
 * neighbouring threads touch neighbouring memory wherever the layouts allow. */
#pragma once

#include "accelerator/kernels/layout.h"

#define MOVE_KERNEL_NAME "weft_move"

/* Both layouts have the same unit. */
struct move_arguments {
    struct layout from, to;
    uint64_t size;
};

static ALWAYS_INLINE void move_thread(const struct move_arguments *move, uint64_t thread)
{
    unsigned unit = move->from.unit;
    uint64_t offset = thread * unit;
    if (offset >= move->size)
        return;
    uint64_t from = locate(&move->from, offset), to = locate(&move->to, offset);
    if (LIKELY(offset + unit <= move->size)) {
        store_unit(to, unit, load_unit(from, unit));
        return;
    }
    NOT_UNROLLED
    for (; offset < move->size; offset++)
        store_unit(to++, 1, load_unit(from++, 1));
}

/* For the host: a whole launch, of so many threads in all. */
static inline void move_grid(const struct move_arguments *move, uint64_t threads)
{
    for (uint64_t thread = 0; thread < threads; thread++)
        move_thread(move, thread);
}
