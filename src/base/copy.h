/* A memcpy that makes no call for the few bytes of a short message. */
#pragma once

#include "base/compiler.h"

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
