/* Finds threads that call MPI beyond the level that the program asked for, and two threads that are
 * in collectives of one communicator or window at once. */
#pragma once

#include "base/list.h"
#include "objects/comm.h"
#include "tools/check/site.h"

/* For MPI_Init, and each session. The highest level counts. */
void check_note_thread_level(int level);

/* Set once it is known that the thread may call MPI at any time. */
extern THREAD_LOCAL bool thread_is_unrestricted;

void check_restricted_call_begin(void);
void check_restricted_call_end(void);

/* Around each call that needs MPI to be running. */
static inline void check_call_begin(void)
{
    if (UNLIKELY(!thread_is_unrestricted))
        check_restricted_call_begin();
}

static inline void check_call_end(void)
{
    if (UNLIKELY(!thread_is_unrestricted))
        check_restricted_call_end();
}

/* Lies on the stack of a thread for as long as it is in a collective call. */
struct running_collective {
    struct list link;
    const void *object; /* the communicator or window; NULL if the call is not followed */
    const void *thread;
    struct check_site *site;
};

/* With one process, any order of the calls is right, so threads may share MPI_COMM_SELF. */
static inline const struct comm *comm_if_shared(const struct comm *comm)
{
    return comm->size > 1 || comm->inter ? comm : NULL;
}

void check_collective_begin(struct running_collective *call, const void *object);

static inline void check_collective_end(struct running_collective *call)
{
    if (call->object)
        list_remove(&call->link);
}
