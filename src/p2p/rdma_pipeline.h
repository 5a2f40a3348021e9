/* Long messages on rails with WEFT_NEEDS_REGISTRATION, as a pipeline of pieces.
 *
 * The receiver pins one piece of its buffer after another and LENDs each on the rail that has the
 * least on loan, so a rail's share fits its speed. The sender pins its own side, puts the data and
 * RETURNs the piece on the same rail. Both pin the next piece while the last one moves. A piece
 * that either side cannot pin, or whose put fails, goes by frames. */
#pragma once

#include "p2p/transfer.h"

/* Has all that an inbound transfer has room for brought over. Both buffers are contiguous. */
int registered_pull(struct transfer *transfer, uint64_t send_id);

void registered_start(void);

/* Lets go of all registrations: after the peers are disconnected, before the transports close. */
void registered_stop(void);
