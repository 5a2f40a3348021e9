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
    bool freed;              /* by the program; its pending operations keep the record */
    uint8_t closed_channels; /* a bit for each; see p2p/interrupt.h */
    bool addressed;          /* it has the remote group's contexts */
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
    int refusal;                          /* the error of the closed channels */
    bool fragile;                         /* a member's death closes all channels */
    const struct weft_peer *acknowledged; /* the latest failure that the program has, or NULL */
    struct comm *offshoot; /* a part on which a call on this one works; it closes with this one */
    struct recovery *recovery;          /* NULL until it is needed */
    void (*destroy)(struct comm *comm); /* must not wait or call the program */
};
HOLDS_ERRHANDLER(struct comm);

static inline struct context_id comm_context_of(const struct comm *comm, int rank)
{
    return LIKELY(!comm->remote_contexts) ? comm->common_context : comm->remote_contexts[rank];
}

static inline bool comm_is_ready(const struct comm *comm)
{
    return comm->addressed && (!comm->local || comm->local->addressed);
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
