/* Learns from the kernel, through userfaultfd, when the pages behind an address may have changed:
 * by munmap, brk, mremap, madvise, a mapping on top, or fork. Nothing in libc is patched.
 * The kernel tells nothing of shmat with SHM_REMAP, or of madvise with MADV_GUARD_INSTALL. */
#pragma once

#include "base/compiler.h"

struct address_range {
    uintptr_t start, end;
};

static inline bool range_covers(struct address_range outer, struct address_range inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

static inline bool ranges_overlap(struct address_range a, struct address_range b)
{
    return a.start < b.end && b.start < a.end;
}

/* Says whether all later changes to the range will be reported. That holds only for private,
 * writable, anonymous memory: a file can lose its pages without any event. Collect first. */
bool monitor_watch(struct address_range range);

/* Reports what has changed since the last call, and perhaps more. Gives false if that may not be
 * all, because another thread is in the middle of a change. */
bool monitor_collect(void (*changed)(struct address_range range));

/* Ends all watching, and the thread that does it, until the next monitor_watch. */
void monitor_stop(void);

/* Whether that thread exists. */
bool monitor_is_running(void);
