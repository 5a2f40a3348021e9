/* The record of a communicator. Making one takes collectives, so that is in src/comm. */
#pragma once

#include "base/object.h"
#include "core/context.h"
#include "core/errhandler.h"
#include "core/group.h"

struct comm {
    struct object object;
    struct errhandler *errhandler;
    int rank, size;  /* in the local group */
    int remote_size; /* equal to size in an intracommunicator */
    bool inter;
    bool freed; /* by the program; its pending operations keep the record */
    struct context *context;
    /* The contexts of the remote group's members: one for each, or NULL if they are all equal. */
    struct context_id *remote_contexts, common_context;
    struct group *remote_group; /* whom ranks name; the local group in an intracommunicator */
    struct group *group;

    struct comm *local; /* in an intercommunicator: an intracommunicator over the local group */
    struct attribute *attributes;
    struct topology *topology;
    struct session *session; /* that of its group */
    char *name;
    unsigned assertions;                  /* the hints that are true; see comm/properties.c */
    struct collective_state *collectives; /* kept by coll; NULL until it is needed */
    uint32_t collective_count;            /* kept by coll */
    uint32_t checked_collectives;         /* kept by check */
    void (*destroy)(struct comm *comm);   /* must not wait or call the program */
};
HOLDS_ERRHANDLER(struct comm);

static inline struct context_id comm_context_of(const struct comm *comm, int rank)
{
    return LIKELY(!comm->remote_contexts) ? comm->common_context : comm->remote_contexts[rank];
}

static inline void comm_retain(struct comm *comm)
{
    comm->object.references++;
}

static inline void comm_release(struct comm *comm)
{
    if (UNLIKELY(--comm->object.references == 0))
        comm->destroy(comm);
}
