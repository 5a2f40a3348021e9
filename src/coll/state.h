/* What collectives keep for a communicator. */
#pragma once

#include "coll/mismatch/call_log.h"
#include "coll/overlap.h"
#include "coll/team.h"
#include "objects/comm.h"

struct collective_state {
    uint32_t count;              /* of the collectives that have gone by messages */
    struct placement *placement; /* NULL if there is nothing to gain from it */
    struct board *board;         /* NULL until the communicator has shown enough use */
    bool may_share;              /* all members are on one host, and no board has been refused */
    int64_t unshared_calls;      /* that a board, or a larger one, would have taken */
    struct overlap overlap;
    int running;               /* nonblocking and persistent collectives that go by messages */
    uint32_t persistent_count; /* that were ever made */
    uint32_t persistent_kept;  /* and are not freed */
    struct history history;
};

extern struct comm_extension coll_extension;

/* NULL until it is needed. */
static inline struct collective_state *coll_state(const struct comm *comm)
{
    return comm->extensions[coll_extension.slot].state;
}

/* Makes the state on first use. */
int collective_state_get(struct comm *comm, struct collective_state **state);

/* Counts a blocking call that needs a board of this capacity and has none, and makes one if that is
 * due. A long call counts as several, by the bytes of its data or of one block. Collective. */
int collective_state_want_board(struct comm *comm, int64_t capacity, int64_t bytes);
