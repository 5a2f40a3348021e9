/* Loop trees: where the packed bytes of a datatype lie in memory. A tree is as large as the
 * arguments that made its type, however many blocks it stands for, and it never changes. */
#pragma once

#include "base/compiler.h"

/* `count` turns, `stride` bytes apart. Each turn is `body` or, without one, a run of plain bytes.
 */
struct loop {
    int64_t displacement; /* of the first turn */
    int64_t count, stride;
    int64_t size; /* packed bytes in one turn; 0 only in a loop with no turns */
    const struct sequence *body;
};

/* Parts that follow each other in the packed stream. None is empty. */
struct sequence {
    int64_t count;
    int64_t *displacements;
    int64_t *starts;       /* each part's packed offset, and then the size of the whole */
    struct loop *loops;    /* NULL if all parts are runs; a run's entry has no turns */
    int64_t run_size;      /* if all parts are runs of one size; otherwise 0 */
    struct sequence *next; /* among those that one datatype owns */
};

static inline bool loop_is_run(const struct loop *loop)
{
    return loop->count == 1 && !loop->body;
}

static inline struct loop loop_of_run(int64_t displacement, int64_t size)
{
    return (struct loop){.displacement = displacement, .count = size > 0, .size = size};
}

static inline struct loop sequence_part(const struct sequence *sequence, int64_t index)
{
    if (sequence->loops && sequence->loops[index].count)
        return sequence->loops[index];
    return loop_of_run(sequence->displacements[index],
                       sequence->starts[index + 1] - sequence->starts[index]);
}

/* The index of the part that holds a packed byte. */
static inline int64_t sequence_seek(const struct sequence *sequence, int64_t offset)
{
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
