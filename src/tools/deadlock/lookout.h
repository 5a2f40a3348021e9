/* Finds out who has exited, under a launcher that does not tell. Ranks that use only sessions exit
 * when they like, and never wait for this.
 *
 * A stalled rank checks on its parent and children in the tree of sweeps, and tells them of all the
 * exits that it knows. Each exit changes the tree, until all ranks that remain agree on it. A
 * rank that exits in order also tells those that it is connected to. */
#pragma once

#include "base/compiler.h"

void lookout_start(void);

/* For a rank that is stalled at this very moment. */
void lookout_advance(int64_t now);

/* When there will be a step to take without news, or INT64_MAX. */
int64_t lookout_deadline(void);
