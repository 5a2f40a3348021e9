/* `mpiexec --check`: what entry points call around their core functions while it is on. The calls
 * are written by tools/generator/checking.py. The global lock is held, and the arguments are
 * valid. */
#pragma once

#include "coll/calls.h"
#include "coll/collective.h"
#include "diagnostics/instrumentation.h"
#include "tools/check/held_send.h"
#include "tools/check/threads.h"

struct message;
struct window;

static inline bool checking(void)
{
    return instrumentation & INSTRUMENT_CHECK;
}

/* Operations (operations.c) */

/* The arguments of an operation that matter to the checker. A buffer that it does not have has no
 * type. */
struct checked_operation {
    struct span sent, received;
    struct comm *comm; /* if it sends a message of the program's */
    int dest, tag;
    bool standard; /* so that MPI is free not to buffer the message */
    bool ready;
    bool posts_receive;

    /* Set by the checker. */
    struct check_site *site;
    struct held_send_id held;
};

/* For an initializer GCC would use `rep stos`, whose stores the loads that follow must wait for. */
static ALWAYS_INLINE void checked_operation_clear(struct checked_operation *operation)
{
    operation->sent = operation->received = (struct span){0};
    operation->comm = NULL;
    operation->dest = operation->tag = 0;
    operation->standard = operation->ready = operation->posts_receive = false;
    operation->site = NULL;
    operation->held = (struct held_send_id){0};
}

/* The buffer of a send or receive; none if the partner is WEFT_PROC_NULL. */
static inline struct span span_for(int partner, const void *buffer, int64_t count,
                                   struct datatype *type)
{
    return span_of(buffer, count, partner == WEFT_PROC_NULL ? NULL : type);
}

int source_of_message(const struct message *message);

/* Before a call that starts an operation. If this fails, the call must not be made. */
int check_operation_start(struct checked_operation *operation);

/* After it: for a blocking call, and for one that makes a request. */
void check_operation_end(struct checked_operation *operation, int error);
void check_request(struct checked_operation *operation, int error, struct request *request);

/* After a call that makes a persistent request, or one whose buffers are not watched. */
void check_inactive_request(struct checked_operation *operation, int error,
                            struct request *request);

/* In place of the core functions of these names. */
int checked_start(struct request **request);
int checked_startall(int count, struct request **array_of_requests);
int checked_cancel(struct request **request);
int checked_request_free(struct request **request);

/* Buffers (buffers.c) */

/* Before any other call that has buffers. */
void check_buffers(struct span read, struct span written);

/* Collectives (collectives.c) */

/* Before the call: has the members compare their types, and fills in `operation`. */
void check_collective(const struct collective *call, struct comm *comm,
                      struct checked_operation *operation);

/* Handles (handles.c) */

static inline uint32_t index_of_handle(const void *object)
{
    return ((const struct object *)object)->index;
}

/* The program has been given a handle. `object` may be NULL. */
void check_handle_made(enum object_kind kind, const void *object);

/* The program has given up the handle that had this index. */
void check_handle_freed(enum object_kind kind, uint32_t index);

/* A handle with this index names no object. May be called without the lock. */
void check_handle_refused(enum object_kind kind, uint32_t index);

/* Windows (accesses.c, epochs.c and window_memory.c) */

/* A one-sided call. A buffer that it does not have has no type. */
struct checked_access {
    struct window *window;
    int rank;
    struct span origin, result;
    struct span target; /* its address is the displacement */
    bool is_atomic;
    struct request *request;
};

/* Before the call, and after one that has succeeded. */
void check_access_start(const struct checked_access *access);
void check_access_end(const struct checked_access *access);

/* Around a call that completes the accesses to a rank, or to all (WEFT_ANY_SOURCE). */
void check_completion_begin(const struct window *window, int rank);
void check_completion_end(const struct window *window, int error);

/* Before and after the program's memory is put into a window, and before it is taken out. */
void check_memory_to_expose(const void *base, int64_t size);
void check_memory_exposed(const struct window *window, const void *base, int64_t size);
void check_memory_withdrawn(const struct window *window, const void *base);
void check_window_free(const struct window *window);

/* Before a call that ends an epoch in which others may have accessed this rank's memory. */
void check_exposure_end(const struct window *window);

/* Before a fence, and before any other call that ends a fence's epoch. */
void check_fence(struct window *window, int assertions);
void check_no_fence_epoch(struct window *window);

/* Errors (check.c) */

/* Before an error goes to its handler. */
COLD void check_error(int error);

/* Starting and ending (check.c) */

struct session;

void check_init(void);
int check_start(void);
int check_finalize(struct session *session);
void check_stop(void);
