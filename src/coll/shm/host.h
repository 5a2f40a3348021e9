/* The shared memory of a communicator's ranks on this host: their tree, and a segment for each
 * group that this rank is in. Collectives use it one after another, in the same order on all ranks.
 * A persistent collective can be started in any order, so it gets one of its own. */
#pragma once

#include "coll/shm/segment.h"
#include "coll/team.h"

struct coll_shm {
    int size, own;    /* members are numbered as in `ranks` */
    const int *ranks; /* in the communicator, rising; NULL for all from 0 on */
    struct host_tree tree;
    bool oversubscribed;                 /* on any member */
    bool fills_host;                     /* no other rank of the job is on this host */
    bool may_have_devices, uses_devices; /* any member; see coll/device/vote.h */
    bool is_in_digests;
    int segment_count;
    struct coll_segment *segments[LEVEL_LIMIT];

    /* Room for the planning of one collective: an entry for each member, and one more. Most plans
     * touch little of it. */
    struct host_position *team_positions;
    int *numbers;
    int64_t *offsets;

    struct shm_setup *setup; /* until it is complete; see setup.h */
};

static inline int coll_shm_rank(const struct coll_shm *shm, int member)
{
    return shm->ranks ? shm->ranks[member] : member;
}

static inline struct team coll_shm_team(const struct coll_shm *shm)
{
    struct team team = team_of_all(shm->own, shm->size);
    team.ranks = shm->ranks;
    return team;
}

/* `ranks` must outlive it. NULL if memory is short, and otherwise for free(). */
struct coll_shm *coll_shm_create(const int *ranks, int size, int own_rank);

/* Makes the tree, and segments that have no memory yet. */
bool coll_shm_arrange(struct coll_shm *shm, const struct hardware_place *places);

/* The member that has this rank, or -1. */
int coll_shm_member(const struct coll_shm *shm, int rank);

/* What this rank has for another in the segment that they share, or NULL. */
struct coll_segment_member *coll_shm_neighbor(const struct coll_shm *shm, int rank);

/* After its last use: lets coll/mismatch/digest.h find the messages that nobody took. */
void coll_shm_add_to_digests(struct coll_shm *shm);

/* Calls `visit` for the first unread message in each channel to this rank. */
void coll_shm_for_each_unread(const struct coll_shm *shm,
                              void (*visit)(int rank, int tag, void *context), void *context);
