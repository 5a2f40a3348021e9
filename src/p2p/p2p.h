/* Sends and receives as the layers above use them.
 *
 * The caller brings a prepared request (p2p/request/request.h), and keeps it, the communicator and
 * the type alive until it is complete, which may be before the call returns. After an error from a
 * start function the request has not been completed. `rank` may be WEFT_PROC_NULL. Every tag but
 * WEFT_ANY_TAG is fine on Weft's own channels. Neither function waits, so both may be called from
 * completion callbacks and tasks. */
#pragma once

#include "datatype/datatype.h"
#include "objects/comm.h"
#include "p2p/matching/context.h"
#include "p2p/request/request.h"

enum send_flag {
    SEND_SYNCHRONOUS = 1 << 0, /* complete only once it is matched */
    SEND_MORE = 1 << 1,        /* may be held back, to leave with others, until the next poll */
};

int p2p_start_send(const void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                   struct comm *comm, enum channel channel, unsigned flags,
                   struct request *request);

int p2p_start_receive(void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                      struct comm *comm, enum channel channel, struct request *request);

/* Tries to stop a started send or receive. It completes either way; see status.cancelled. */
int p2p_cancel_send(struct request *request);
int p2p_cancel_receive(struct request *request);

/* The blocking forms. `status` may be NULL. */
int p2p_send(const void *buffer, int64_t count, struct datatype *type, int rank, int tag,
             struct comm *comm, enum channel channel, unsigned flags);
int p2p_receive(void *buffer, int64_t count, struct datatype *type, int rank, int tag,
                struct comm *comm, enum channel channel, struct status *status);
