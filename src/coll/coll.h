/* Collectives as the layers above use them: the functions of coll/calls.h, called under the lock.
 *
 * A nonblocking one gives a request that may be complete already. If it is not, its `on_complete`
 * is the caller's to set; `state` is not. The caller ends it with request_destroy once it is
 * complete. Members match collectives by the order in which they start them, so start one only
 * from the program's own call, never from a callback or a task. That also holds for the `local`
 * communicator of an intercommunicator. A new record has `collectives` NULL and `collective_count`
 * 0. */
#pragma once

#include "coll/calls.h"
#include "core/comm.h"
#include "core/request.h"

/* Frees what collectives keep for a communicator that is being destroyed. Never waits. */
void coll_forget(struct comm *comm);
