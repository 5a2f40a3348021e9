/* Copying a long piece into memory that other CPUs will read.
 *
 * Ordinary stores must first take each line back from the last readers' caches. That costs little
 * if the CPUs share a cache, and several times the copy if they do not; then stores that bypass the
 * caches win. A virtual machine hides which is the case, and may change it, so both are timed. */
#pragma once

#include "base/compiler.h"

/* Starts zeroed. */
struct handoff {
    int64_t costs[2]; /* recent nanoseconds per MiB, of ordinary and of bypassing stores */
    unsigned copies;
};

/* `to` is aligned to a cache line. A later release store publishes the data. */
void handoff_copy(struct handoff *handoff, char *to, const char *from, int64_t size);
