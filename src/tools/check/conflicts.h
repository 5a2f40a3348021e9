/* Finds one-sided accesses that touch the same bytes with nothing to order them.
 *
 * In a fence's epoch, an origin tells the target of each access, and the target compares those that
 * have the same fence before them, whenever they arrive. So nobody waits. In any other epoch, an
 * origin compares its own accesses since its latest flush. */
#pragma once

#include "tools/check/check.h"

void conflicts_init(void);

void conflicts_add(const struct checked_access *access, struct check_site *site);

/* A call completes the accesses to a rank, or to all (WEFT_ANY_SOURCE). */
void conflicts_complete(const struct window *window, int rank);
