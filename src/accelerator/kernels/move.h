/* The kernel that copies packed bytes from one layout to another, or else a batch of runs. Each
 * thread moves one unit, so neighbouring threads touch neighbouring memory wherever they can. */
#pragma once

#include "accelerator/kernels/layout.h"

#define MOVE_KERNEL_NAME "weft_move"

enum { BATCH_RUNS = 16 };

/* Its threads follow those of the run before it. */
struct batch_run {
    uint64_t from, to;
    uint32_t size, end_thread;
};

struct move_arguments {
    uint32_t run_count; /* 0 unless it is a batch */
    union {
        struct {
            struct layout from, to; /* which have the same unit */
            uint64_t size;
        };
        struct batch_run runs[BATCH_RUNS];
    };
};

/* `rest` is how many bytes are left from here on. */
static ALWAYS_INLINE void move_unit(uint64_t from, uint64_t to, unsigned unit, uint64_t rest)
{
    if (LIKELY(unit <= rest)) {
        store_unit(to, unit, load_unit(from, unit));
        return;
    }
    NOT_UNROLLED
    for (; rest > 0; rest--)
        store_unit(to++, 1, load_unit(from++, 1));
}

static ALWAYS_INLINE void move_in_batch(const struct move_arguments *move, uint64_t thread)
{
    uint32_t index = 0, first_thread = 0;
    NOT_UNROLLED
    for (; index < move->run_count && thread >= move->runs[index].end_thread; index++)
        first_thread = move->runs[index].end_thread;
    if (index == move->run_count)
        return;
    const struct batch_run *run = &move->runs[index];
    unsigned unit = unit_of(run->from | run->to);
    uint64_t offset = (thread - first_thread) * unit;
    move_unit(run->from + offset, run->to + offset, unit, run->size - offset);
}

static ALWAYS_INLINE void move_thread(const struct move_arguments *move, uint64_t thread)
{
    if (move->run_count) {
        move_in_batch(move, thread);
        return;
    }
    uint64_t offset = thread * move->from.unit;
    if (offset < move->size)
        move_unit(locate(&move->from, offset), locate(&move->to, offset), move->from.unit,
                  move->size - offset);
}

/* For the host: a whole launch, of so many threads in all. */
static inline void move_grid(const struct move_arguments *move, uint64_t threads)
{
    for (uint64_t thread = 0; thread < threads; thread++)
        move_thread(move, thread);
}
