/* The state that collectives keep for each communicator. */
#pragma once

#include "base/pool.h"
#include "coll/algorithms/selector.h"
#include "coll/mismatch/call_log.h"
#include "coll/tag_window.h"
#include "coll/team.h"
#include "objects/comm.h"

/* What the collectives of all communicators share, behind the main lock. */
struct coll_resources {
    struct list released_segments; /* left by this rank, which owns them, but not yet by others */
    int shm_count;                 /* of struct coll_shm */
};

/* A communicator that is used enough gets shared memory, if it can, and then keeps its plans. */
enum coll_stage { COLL_STAGE_NEW, COLL_STAGE_SETTING_UP, COLL_STAGE_SETTLED };

/* See coll/device/vote.h. */
struct device_vote {
    int64_t time; /* of the last one */
    int own, result;
};

struct collective_state {
    uint32_t count;                 /* of collectives; the next sequence number */
    uint64_t next_vote;             /* the sequence number; set in the last stage */
    struct coll_host_map *host_map; /* the group's; NULL if there is nothing to gain from it */
    enum coll_stage stage;
    int64_t early_calls;      /* in the first stage */
    struct coll_shm *shm;     /* NULL before the last stage, and perhaps for good */
    struct plan_cache *cache; /* likewise */
    struct coll_resources *resources;
    struct pool *schedules; /* that of its VCI */

    /* The schedules that are under way in shared memory. Nonblocking ones take turns. */
    struct schedule *blocking;
    struct list queue;
    struct list persistent; /* that have memory of their own, even while they are inactive */

    struct tag_window tag_window;
    int running;               /* nonblocking and persistent collectives */
    uint32_t persistent_count; /* that were ever made */
    uint32_t persistent_kept;  /* and are not freed */
    struct coll_call_log call_log;
    bool can_plan; /* the selector is set */
    struct coll_selector selector;
    struct device_vote vote;
};

extern struct comm_extension coll_extension;

/* NULL until it is needed. */
static inline struct collective_state *coll_state(const struct comm *comm)
{
    return comm->extensions[coll_extension.slot].state;
}

/* Makes the state if there is none, without what planning needs. Never waits, so handlers may. */
int collective_state_make(struct comm *comm);

/* For a collective. The first may wait for the launcher, and polls meanwhile. */
int collective_state_get(struct comm *comm, struct collective_state **state);

/* After the last collective: see coll_shm_add_to_digests. */
void collective_state_add_to_digests(const struct collective_state *state);
