/* The state that collectives keep for each communicator. */
#pragma once

#include "coll/mismatch/call_log.h"
#include "coll/tag_window.h"
#include "coll/team.h"
#include "objects/comm.h"

struct collective_state {
    uint32_t count;                 /* of collectives by messages; the next sequence number */
    struct coll_host_map *host_map; /* the group's; NULL if there is nothing to gain from it */
    struct coll_segment *segment;   /* NULL until enough calls could have used it */
    bool may_share;                 /* all members are on one host, and setup has not failed */
    int64_t unshared_calls;         /* that could have used a segment, or a larger one */
    struct tag_window tag_window;
    int running;               /* nonblocking and persistent collectives that go by messages */
    uint32_t persistent_count; /* that were ever made */
    uint32_t persistent_kept;  /* and are not freed */
    struct coll_call_log call_log;
};

extern struct comm_extension coll_extension;

/* NULL until it is needed. */
static inline struct collective_state *coll_state(const struct comm *comm)
{
    return comm->extensions[coll_extension.slot].state;
}

/* Makes the state on first use. */
int collective_state_get(struct comm *comm, struct collective_state **state);

/* Counts a blocking call that needs a shared segment of this capacity and has none, and creates
 * one after enough such calls. A long call counts as several, by the bytes of its data or of one
 * block. Collective. */
int collective_state_want_segment(struct comm *comm, int64_t capacity, int64_t bytes);
