/* The search for a deadlock among a few ranks, while others still work and so hold up the sweep.
 *
 * A knot is a set of ranks that are stalled in waits for messages, which only other members could
 * end. A stalled rank asks those it waits for whom they wait for, and so on. A rank answers only
 * while it is in such a wait, and keeps the question until then. The asker gives up when it meets a
 * lower rank, which leaves each knot to its lowest.
 *
 * It then asks all members again. The argument is the sweep's (tools/deadlock/sweep.h): if each is
 * still in the same stall, and has handled as many of the members' frames as they sent, nothing can
 * wake one. A rank that has ended its last session can wake nobody either, since its communicators
 * have ended too. Its agent answers for it.
 *
 * A knot is only reported, as the other ranks may still do useful work. The sweep ends the job once
 * they cannot. */
#pragma once

#include "tools/deadlock/stall.h"

void knot_start(void);

/* For a rank that is stalled in a blocking call at this very moment. */
void knot_advance(int64_t now);

/* When this stall's next search begins, or INT64_MAX. */
int64_t knot_deadline(void);

/* After a report: keeps the ranks that are stalled now from making another about the same wait. */
void knot_hush_job(void);
