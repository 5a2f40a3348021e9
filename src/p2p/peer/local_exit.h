/* Whether a rank of this host still runs, under a launcher that does not tell. Each rank holds the
 * name of an abstract socket, which the kernel frees however the process ends or is replaced.
 * Shared memory must not take such an end for a failure, as what the rank left there is still used.
 */
#pragma once

#include "p2p/peer/peer.h"

/* Call before this process publishes its address. */
int local_exit_start(void);

/* For a rank of this host. False also if that cannot be told. */
bool local_rank_has_exited(const struct weft_peer *peer);
