/* Dataloops: a tree that says where the packed bytes of a datatype lie in memory. It is as large
 * as the arguments that made its type, however many blocks it stands for, and it never changes.
 * A run is a contiguous range of bytes. */
#pragma once

#include "base/compiler.h"

#include <assert.h>

/* `count` iterations, `stride` bytes apart. Each iteration is `body` or, without one, a run of
 * plain bytes.
 */
struct dataloop {
    int64_t displacement; /* of the first iteration */
    int64_t count, stride;
    int64_t size; /* packed bytes in one iteration; 0 only in a loop with no iterations */
    const struct dataloop_sequence *body;
};

/* Parts that follow each other in the packed stream. None is empty. */
struct dataloop_sequence {
    int64_t count;
    int64_t *displacements;
    int64_t *starts;        /* each part's packed offset, and then the size of the whole */
    struct dataloop *loops; /* NULL if all parts are runs; a run's entry has no iterations */
    int64_t run_size;       /* if all parts are runs of one size; otherwise 0 */
    struct dataloop_sequence *next; /* among those that one datatype owns */
};

static inline bool dataloop_is_run(const struct dataloop *loop)
{
    return loop->count == 1 && !loop->body;
}

static inline struct dataloop dataloop_of_run(int64_t displacement, int64_t size)
{
    return (struct dataloop){.displacement = displacement, .count = size > 0, .size = size};
}

static inline struct dataloop sequence_part(const struct dataloop_sequence *sequence, int64_t index)
{
    assert(index >= 0 && index < sequence->count);
    if (sequence->loops && sequence->loops[index].count)
        return sequence->loops[index];
    return dataloop_of_run(sequence->displacements[index],
                           sequence->starts[index + 1] - sequence->starts[index]);
}

/* The index of the part that holds a packed byte. */
static inline int64_t sequence_seek(const struct dataloop_sequence *sequence, int64_t offset)
{
    assert(offset >= 0 && offset < sequence->starts[sequence->count]);
    if (offset < sequence->starts[1])
        return 0;
    if (sequence->run_size)
        return offset / sequence->run_size;
    int64_t low = 1, high = sequence->count;
    while (high - low > 1) {
        int64_t middle = low + (high - low) / 2;
        if (sequence->starts[middle] <= offset)
            low = middle;
        else
            high = middle;
    }
    return low;
}
