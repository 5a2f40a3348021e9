/* What a rank that waits in a collective waits for (core/needs.h). */
#pragma once

#include "coll/board.h"
#include "coll/dispute.h"
#include "core/long_wait.h"
#include "p2p/pending.h"

void describe_collectives_start(void);

/* The long wait of a blocking collective on the communicator's board, or NULL. Its argument is a
 * struct board_wait. */
const struct long_wait *long_wait_on_board(const struct comm *comm);

struct side board_wait_side(const struct long_wait *wait);
