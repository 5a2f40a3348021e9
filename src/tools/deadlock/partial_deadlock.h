/* Finds a deadlock among a few ranks, while others still work and so keep a wave from completing.
 *
 * A partial deadlock is a set of ranks that are idle in waits for messages, which only other
 * members could end. An idle rank asks those it waits for whom they wait for, and so on. A rank
 * replies only while it is in such a wait, and keeps the query until then. The asker gives up when
 * it meets a lower rank, so the lowest member does the search.
 *
 * It then asks all members again. The argument is that of waves (tools/deadlock/wave.h): if each is
 * still in the same idle period, and has handled as many of the members' frames as they sent,
 * nothing can wake one. A rank that has ended its last session can wake nobody either, since its
 * communicators have ended too. Its agent replies for it.
 *
 * A partial deadlock is only reported, as the other ranks may still do useful work. A wave ends the
 * job once they cannot. */
#pragma once

#include "tools/deadlock/idle_period.h"

void partial_deadlock_start(void);

/* For a rank that is idle in a blocking call at this very moment. */
void partial_deadlock_advance(int64_t now);

/* When this idle period's next search begins, or INT64_MAX. */
int64_t partial_deadlock_deadline(void);

/* After a report: keeps the ranks that are idle now from reporting the same wait again. */
void partial_deadlock_suppress(void);
