/* Copying where memcpy is not the quickest: a few bytes, or many into memory that is not cached
 * here. */
#pragma once

#include "base/autotuner.h"

#include <string.h>

/* Covers from `width` to twice `width` bytes with two copies that may overlap. */
static ALWAYS_INLINE void copy_both_ends(uintptr_t to, uintptr_t from, size_t size, size_t width)
{
    memcpy((void *)to, (const void *)from, width);
    memcpy((void *)(to + size - width), (const void *)(from + size - width), width);
}

/* Memory that another CPU may hold is copied in pieces of this range of sizes. */
enum { SHORTEST_PIECE_COPY = KIB, LONGEST_PIECE_COPY = 256 * KIB };

/* For at least SHORTEST_PIECE_COPY bytes, as is copy_adaptively. */
void copy_piece(void *to, const void *from, size_t size);

/* In what steps to copy `size` bytes for a reader that follows the copy. Short steps let it start
 * sooner, but `rep movsb` needs long ones to reach its speed. */
size_t copy_step(size_t size);

/* The pointers may be null when `size` is 0. */
static ALWAYS_INLINE void copy_bytes(void *to, const void *from, size_t size)
{
    if (LIKELY(size - 8 <= 8))
        copy_both_ends((uintptr_t)to, (uintptr_t)from, size, 8);
    else if (size - 4 < 4)
        copy_both_ends((uintptr_t)to, (uintptr_t)from, size, 4);
    else if (size - SHORTEST_PIECE_COPY <= LONGEST_PIECE_COPY - SHORTEST_PIECE_COPY)
        copy_piece(to, from, size);
    else if (size > 0)
        memcpy(to, from, size);
}

enum { SHORTEST_ADAPTIVE_COPY = 4 * KIB };

enum copy_destination {
    STAGING_BUFFER,
    PROGRAM_BUFFER,
    HUGE_PROGRAM_BUFFER, /* far more data is under way than the caches hold */
};

/* Uses non-temporal stores if they have lately been quick enough for this kind of destination.
 * They win where a distant CPU holds the lines, or none. */
void copy_adaptively(struct autotuner *tuner, enum copy_destination destination, void *to,
                     const void *from, size_t size);
