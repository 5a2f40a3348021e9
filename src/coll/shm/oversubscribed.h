/* Waiting in the shared segment when the host is oversubscribed. A round then costs what its
 * context switches cost, so the members keep those few. Which CPU a member runs on is left to
 * the kernel, as the program would see any change to a thread's affinity. */
#pragma once

#include "coll/shm/segment.h"

/* The first stage of a wait for all members, after which it is most often over. */
void coll_segment_wait_oversubscribed(struct coll_segment_wait *wait);
