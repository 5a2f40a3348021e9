/* One agent's part of the job's barrier. Its members are its own ranks and its child agents, and it
 * tells its parent only when the state of them all changes: usually twice for each barrier. The
 * agent of the first host tells the front end (launcher/frontend/barrier.h). Addresses that
 * have been published since the last barrier travel with it. */
#pragma once

#include "launcher/agent/ranks.h"

/* Needs the list of this host's ranks. */
void tree_barrier_start(void);

void tree_barrier_enter(struct local_rank *rank);

/* Takes LAUNCHER_MSG_BARRIER_STATE or ADDRESSES from the child agent on that host. False if it is
 * malformed. */
bool tree_barrier_receive(int host, const struct launcher_message *message);

/* No barrier waits any more for the ranks that LAUNCHER_MSG_EXIT_EVENTS reports dead. */
void tree_barrier_exclude_dead(const struct launcher_message *message);

/* Lets this host's ranks go on, and begins the next barrier. */
void tree_barrier_pass(void);
