/* Buffered sends. The copies live on the heap, and an attached buffer only sets how many bytes of
 * them there may be, so no fragmentation or overhead can make a send fail that ought to fit. */
#pragma once

#include "p2p/request/request.h"

/* Copies the data and starts sending it. Completes `request`, whose `comm`, `type`, `buffer`,
 * `size`, `rank` and `tag` describe the send. */
int buffered_start(struct request *request);

/* True if the message fits the attached buffer and would leave at once, so that a standard send
 * does the same. The lock of the communicator's VCI is enough for this. */
bool buffered_needs_no_copy(const void *buffer, int64_t size, int rank, const struct comm *comm);

/* Stops the send that the request last started, if its receiver has not matched it. */
int buffered_cancel(struct request *request);

/* Clears the link between a request and the send that it last started. */
void buffered_unlink_request(struct request *request);

/* Waits for the sends in the buffer of a communicator or session (NULL for the process's), and
 * detaches it. Does nothing if there is none. Call it when the owner is freed or finalized. */
void buffered_detach(const void *owner);
