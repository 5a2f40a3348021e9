/* The record of a communicator. Making one takes collectives, so that is in src/comm. */
#pragma once

#include "base/object.h"
#include "objects/errhandler.h"
#include "objects/group.h"

#include <assert.h>

/* See p2p/matching/context.h. */
struct context_id {
    uint32_t slot, generation;
};

enum { COMM_EXTENSION_LIMIT = 6 };

/* The first bits of a communicator's `assertions`. */
enum { COMM_NO_ANY_TAG = 1 << 0, COMM_NO_ANY_SOURCE = 1 << 1 };

/* What one upper layer keeps for a communicator. It starts as zero. */
union comm_slot {
    void *state;
    uint32_t number;
};

struct comm {
    struct object object;
    struct errhandler *errhandler;

    /* What every send and receive reads comes first. */
    int rank, size;  /* in the local group */
    int remote_size; /* equal to size in an intracommunicator */
    bool inter;
    uint8_t vci;              /* whose lock guards its messages and its count of references */
    bool freed;               /* by the program; its pending operations keep the record */
    uint8_t closed_channels;  /* a bit for each; see p2p/comm_failure.h */
    bool has_remote_contexts; /* it has the remote group's contexts */
    struct context *context;
    /* The contexts of the remote group's members: one for each, or NULL if they are all equal. */
    struct context_id *remote_contexts, common_context;
    struct group *remote_group; /* that ranks refer to; the local group in an intracommunicator */
    struct group *group;
    struct comm_spread *spread; /* see p2p/spread.h; usually NULL */
    struct comm *whole;         /* of a part, while that exists */

    struct comm *local; /* in an intercommunicator: an intracommunicator over the local group */
    struct attribute *attributes;
    struct comm_topology *topology;
    struct session *session; /* that of its group */
    char *name;
    char *memory_kinds;  /* as asserted, or NULL; see objects/memory_kinds.h */
    unsigned assertions; /* the hints that are true; see comm/properties.c */

    /* What a failure or a revocation does to its messages; see p2p/comm_failure.h. */
    int closed_error;                     /* the error of the closed channels */
    bool closes_on_any_failure;           /* a member's death closes all channels */
    const struct weft_peer *acknowledged; /* the latest failure that the program acknowledged */
    struct comm *child; /* a part on which a call on this one works; it closes with this one */

    struct comm *next_unreferenced; /* see comm_destroy_later */
    union comm_slot extensions[COMM_EXTENSION_LIMIT];
    void (*destroy)(struct comm *comm); /* must not wait or call the program */
};
HOLDS_ERRHANDLER(struct comm);

/* How an upper layer gets a slot in every communicator, and is told when one is made or destroyed.
 * Every function is optional, and none may wait for a peer or call the program. */
struct comm_extension {
    int slot;
    void (*has_groups)(struct comm *comm);
    int (*is_ready)(struct comm *comm);      /* others may have begun to use it already */
    void (*destroy)(struct comm *comm);      /* also if its creation failed half-way */
    void (*drops_groups)(struct comm *comm); /* after that, when it will send nothing more */
};

extern struct comm_extensions {
    const struct comm_extension *by_slot[COMM_EXTENSION_LIMIT];
    int count;
} comm_extensions;

/* Fills in `slot`. For a layer's `init`. */
void comm_extension_register(struct comm_extension *extension);

static inline struct context_id comm_context_of(const struct comm *comm, int rank)
{
    return LIKELY(!comm->remote_contexts) ? comm->common_context : comm->remote_contexts[rank];
}

static inline bool comm_is_ready(const struct comm *comm)
{
    return comm->has_remote_contexts && (!comm->local || comm->local->has_remote_contexts);
}

static inline void comm_retain(struct comm *comm)
{
    comm->object.references++;
}

/* Set by a higher layer. Says whether it has put that off, for want of the global lock. */
extern bool (*comm_destroy_later)(struct comm *comm);

COLD void comm_destroy(struct comm *comm);

static inline void comm_release(struct comm *comm)
{
    assert(comm->object.references > 0);
    if (UNLIKELY(--comm->object.references == 0))
        comm_destroy(comm);
}
