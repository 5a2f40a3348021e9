/* The record of a session. What derives from MPI_Init has NULL for its session. */
#pragma once

#include "objects/errhandler.h"

#include <stdlib.h>

/* The groups that derive from it keep the record, though not its handle, after it is finalized. */
struct session {
    struct object object;
    struct errhandler *errhandler;
    int thread_level;
    const char *memory_kinds; /* as requested, or NULL; it lies after the record */
};
HOLDS_ERRHANDLER(struct session);

/* Both take NULL. */
static inline struct session *session_retain(struct session *session)
{
    if (session)
        session->object.references++;
    return session;
}

static inline void session_release(struct session *session)
{
    if (session && --session->object.references == 0)
        free(session);
}

#define PSET_WORLD "mpi://WORLD"
#define PSET_SELF "mpi://SELF"
