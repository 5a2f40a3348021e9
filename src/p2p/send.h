/* What the send-receive calls need to know of a send. */
#pragma once

#include "objects/comm.h"

/* True if a standard send of `size` bytes that starts now is sure to be done with its buffer.
 * Never for a send to self, whose receive is posted first. */
bool send_completes_at_once(const void *buffer, int64_t size, int rank, const struct comm *comm);
