/* Checks that a buffer lies in memory that the program owns, that it fits its variable, and that a
 * buffer which is written does not overlap itself. That takes microseconds, so a call site's
 * buffers are sampled (site.h), apart from any that is longer than all before it. */
#pragma once

#include "coll/span.h"
#include "tools/check/site.h"

NOINLINE void buffer_examine(struct check_site *site, const struct span *span,
                             enum buffer_role role);

static ALWAYS_INLINE bool buffer_is_due(struct check_site *site, const struct span *span,
                                        enum buffer_role role)
{
    struct site_buffers *seen = &site->buffers[role];
    uintptr_t key = span->address + ((uintptr_t)span->count << 32) + ((uintptr_t)span->type << 16);
    if (LIKELY(key == seen->latest))
        return false;
    seen->latest = key;
    uint64_t bytes = (uint64_t)span->count * (uint64_t)span->type->size;
    bool is_longest = bytes > seen->longest + seen->longest / 8;
    if (UNLIKELY(is_longest))
        seen->longest = bytes;
    return is_sampled(&seen->count) || is_longest;
}

/* A span without a type is left out. */
static ALWAYS_INLINE void buffer_check(struct check_site *site, const struct span *span,
                                       enum buffer_role role)
{
    if (span->type && UNLIKELY(buffer_is_due(site, span, role)))
        buffer_examine(site, span, role);
}
