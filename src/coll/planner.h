/* Gives a schedule its plan. Shared memory costs more to set up than a few collectives, so it is
 * made for a communicator that has run enough of them, or a persistent collective that has been
 * started as often. The call that reaches this count first runs the plans of the setup, and only
 * then gets its own. So do the nonblocking calls that are queued behind it. A vote
 * (coll/device/vote.h) comes before a call's plan in the same way. */
#pragma once

#include "coll/schedule.h"

int planner_begin(struct schedule *schedule, const struct collective *call,
                  enum collective_form form);

/* When the plan of a schedule that is not PLANNED has ended: gives it the next. */
int planner_continue(struct schedule *schedule);

/* Adds the steps of the call's algorithm to the schedule's plan. */
void planner_add_steps(struct schedule *schedule, const struct collective *call);

/* Before each start of a persistent schedule. */
int planner_restart(struct schedule *schedule);

/* Lets go of the schedule's `own_shm`. */
void planner_discard(struct schedule *schedule);
