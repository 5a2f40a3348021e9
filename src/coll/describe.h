/* What a rank that waits in a collective waits for (p2p/wait_reason.h). */
#pragma once

#include "coll/mismatch/report.h"
#include "coll/shm/segment.h"
#include "p2p/describe_pending.h"
#include "progress/long_wait.h"

void describe_collectives_start(void);

/* The long wait of a blocking collective on the communicator's board, or NULL. Its argument is a
 * struct board_wait. */
const struct long_wait *long_wait_on_board(const struct comm *comm);

struct side board_wait_side(const struct long_wait *wait);
