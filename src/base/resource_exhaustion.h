/* Resource exhaustion: a system call that fails for lack of descriptors or memory says nothing
 * about its subject. */
#pragma once

#include <errno.h>
#include <stdbool.h>

#define RESOURCE_EXHAUSTION_ADVICE "raise `ulimit -n`, or free some memory"

static inline bool is_resource_exhaustion(int cause)
{
    return cause == EMFILE || cause == ENFILE || cause == ENOMEM;
}
