/* Makes the buffers of tests/mpi/coll/collective_forms.h copies in memory of a random kind. Each
 * rank draws its own. The driver is loaded at the first buffer, and so after MPI_Init. */
#pragma once

#include "gpu.h"

#define PLACES_BUFFERS

enum { MOST_PLACED = 4 };

static struct placed {
    int *original;
    struct gpu_buffer copy;
} placed_buffers[MOST_PLACED];

static inline struct placed *placed_find(const int *original)
{
    struct placed *placed = placed_buffers;
    while (placed->original != original)
        CHECK(++placed < placed_buffers + MOST_PLACED);
    return placed;
}

/* Leaves alone the sequence that all ranks share. PLACED_KIND, if set, names the only kind. */
static inline enum memory_kind placed_kind(void)
{
    static uint64_t draws;
    const char *only = getenv("PLACED_KIND");
    uint64_t shared_state = random_state;
    random_seed(++draws * 1000 + gpu_local_rank());
    enum memory_kind kind = random_memory_kind();
    while (only && strcmp(only, memory_kind_names[kind]) != 0)
        kind = random_memory_kind();
    random_state = shared_state;
    return kind;
}

static inline int *placed_create(int *original, size_t size)
{
    if (!gpu_context)
        gpu_start();
    struct placed *placed = placed_find(NULL);
    placed->original = original;
    placed->copy = gpu_allocate(placed_kind(), size);
    return (int *)placed->copy.start;
}

static inline void placed_update_all(void)
{
    for (struct placed *placed = placed_buffers; placed < placed_buffers + MOST_PLACED; placed++)
        if (placed->original)
            gpu_copy(placed->copy.start, placed->original, placed->copy.size);
}

static inline void placed_finish(int *original)
{
    struct placed *placed = placed_find(original);
    gpu_copy(original, placed->copy.start, placed->copy.size);
    gpu_free(placed->copy);
    placed->original = NULL;
}
