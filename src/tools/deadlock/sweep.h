/* The search for deadlocks. The lowest rank that has not exited sends a question down a tree of all
 * such ranks, and a tally comes back. A rank passes either on only while it is stalled, and keeps
 * it until then. So a job that works is hardly asked, and one that has a slow or stopped rank is
 * never judged. News of an exit changes the tree, and restarts the stall and the sweep.
 *
 * A sweep begins after the last has ended. If each rank is in the same stall in both, there was a
 * moment between them at which all were. If as many frames had been handled as sent, none was on
 * its way then. Each has since found its condition false, so no store to shared memory is unseen.
 * Nothing can wake any of them, unless a rank has a doubt (tools/deadlock/stall.h). No clock takes
 * part in that argument; delays only keep sweeps rare. */
#pragma once

#include "tools/deadlock/stall.h"

/* The values of the parameter `deadlock`. */
enum { DEADLOCK_ABORT, DEADLOCK_REPORT, DEADLOCK_OFF };

void sweep_start(void);

/* Calls `visit` for this rank's parent and children. */
void sweep_visit_neighbours(void (*visit)(int rank));

/* Takes at most one step, for a rank that is stalled at this very moment. */
void sweep_advance(const struct long_wait *test, int64_t now);

/* When there will be a step to take without news, or INT64_MAX. */
int64_t sweep_deadline(void);
