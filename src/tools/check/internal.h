/* What the checker's files need from each other, and entry points do not. */
#pragma once

#include "objects/comm.h"
#include "tools/check/check.h"
#include "tools/check/diagnostic.h"

/* An assignment would read the span in wider pieces than it was just written in. Such a load waits
 * for every earlier store, and after a send those include the ones to the peer's cache lines. */
static ALWAYS_INLINE void copy_span(struct span *to, const struct span *from)
{
    to->address = from->address;
    to->count = from->count;
    to->type = from->type;
    to->base = from->base;
}

void check_operations_start(void);

/* Makes the sender info of this thread's device buffer apply again. */
void check_resume_send(void);

/* Reports the requests that the program has not finished or freed. */
void check_report_leaked_requests(void);

void check_handles_start(void);

/* The program has given up the handle of a request that goes on to live in the pool. */
void check_retire_request(struct request *request);

/* Reports the handle that this thread's call has refused, if it was freed. */
void check_report_refused_handle(void);

/* Reports the handles of a kind that the program has not freed. */
void check_report_leaked_handles(enum object_kind kind);

void epochs_check_access(const struct checked_access *access);
void check_report_epoch_error(int error);

void window_memory_stop(void);

/* Its slot counts the collectives that have been checked on a communicator. */
extern struct comm_extension check_extension;
