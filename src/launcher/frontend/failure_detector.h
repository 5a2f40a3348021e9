/* A job that goes on when ranks die (--with-ft ulfm).
 *
 * The launcher alone decides that a rank has gone, and tells every rank, in one order. A rank that
 * is said to be dead is so, or is on a host that nobody listens to any more and whose agent kills
 * it. The ranks' agreements rely on that. */
#pragma once

#include "launcher/tree/link.h"

/* In the launcher. */

/* Takes note of a rank's end. True if that is a death which the job outlives. */
bool losses_note_ending(int rank, struct ending how);

/* MESSAGE_UNREACHABLE or MESSAGE_HOSTS_LOST. */
bool losses_receive(const struct message *message);

/* The job's exit status if no rank has survived, and otherwise 0. */
int losses_exit_status(void);

/* In every agent. */

/* The hosts from `host` up to, not including, `hosts_end` are lost. */
void losses_report_hosts(int host, int hosts_end, const char *reason);

/* Passes MESSAGE_DEPARTURES on to this host's ranks, and keeps it. */
void losses_spread(const struct message *message);

/* Tells a rank or an agent that has just connected of all departures so far. */
void losses_recount(struct link *link);

/* MESSAGE_EXPEL. */
bool losses_expel(const struct message *message);
