/* Copying where memcpy is not the quickest: a few bytes, or many into memory that is far away. */
#pragma once

#include "base/choice.h"

#include <string.h>

/* Covers any size from `step` to twice that, with two moves that may overlap. */
static ALWAYS_INLINE void copy_both_ends(char *to, const char *from, size_t size, size_t step)
{
    memcpy(to, from, step);
    memcpy(to + size - step, from + size - step, step);
}

/* The pointers may be null when `size` is 0. */
static ALWAYS_INLINE void copy_bytes(void *to, const void *from, size_t size)
{
    if (LIKELY(size - 8 <= 8))
        copy_both_ends(to, from, size, 8);
    else if (size - 4 < 4)
        copy_both_ends(to, from, size, 4);
    else if (size > 0)
        memcpy(to, from, size);
}

enum { SHORTEST_ADAPTIVE_COPY = 4 * KIB };

/* Stores either through the caches or past them, whichever has lately been quicker for this kind of
 * destination. Past them wins where a distant CPU holds the lines, or none does. */
void copy_adaptively(struct choice *choice, void *to, const void *from, size_t size);
