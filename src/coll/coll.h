/* Collectives as the layers above use them: the functions of coll/calls.h, called under the lock.
 *
 * A nonblocking one gives a request that may be complete already. If it is not, its `on_complete`
 * is the caller's to set; `state` is not. The caller ends it with request_destroy once it is
 * complete. Members match collectives by the order in which they start them, so start one only
 * from the program's own call, never from a callback or a task. That also holds for the `local`
 * communicator of an intercommunicator. */
#pragma once

#include "coll/calls.h"
#include "objects/comm.h"
#include "p2p/request.h"

struct session;

void coll_init(void);

/* Tells each peer the digest of the collectives that it has taken part in. */
int coll_finalize(struct session *session);
void coll_stop(void);
