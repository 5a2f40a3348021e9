/* The wait reason (p2p/wait_reason.h) of a rank that is blocked in a collective. */
#pragma once

#include "coll/mismatch/report.h"
#include "coll/shm/segment.h"
#include "p2p/describe_pending.h"
#include "progress/long_wait.h"

void describe_collectives_start(void);

/* The long wait of a blocking collective in the communicator's segment, or NULL. Its argument is a
 * struct coll_segment_wait. */
const struct long_wait *long_wait_in_segment(const struct comm *comm);

struct coll_call_info segment_wait_call_info(const struct long_wait *wait);
