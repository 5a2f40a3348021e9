/* Groups: ordered sets of process numbers (p2p/peer/peer.h). The members never change. */
#pragma once

#include "base/object.h"

#include <assert.h>

struct group {
    struct object object;
    int size;
    int rank; /* of this process, or WEFT_UNDEFINED */
    /* Evenly spaced members take no memory: without a list, rank r is first + r * stride. */
    int first, stride;
    int *members;
    int *by_process; /* the ranks in the order of their processes; NULL if `members` is rising */
    struct session *session; /* that it was derived from, or NULL */

    /* Where the members are. The first collective finds out, for all communicators of the group. */
    enum { HOSTS_UNKNOWN, HOSTS_ONE, HOSTS_SEVERAL } hosts;
    struct coll_host_map *host_map; /* may be NULL; see coll/host_map.h */
};

static inline int group_process(const struct group *group, int rank)
{
    assert(rank >= 0 && rank < group->size);
    return LIKELY(!group->members) ? group->first + rank * group->stride : group->members[rank];
}

/* WEFT_UNDEFINED for a process that is not a member. Takes logarithmic time if there is a list. */
int group_rank_of(const struct group *group, int process);

/* Both give the predefined empty group for size 0. The list is copied. */
int group_from_range(int first, int stride, int size, struct session *session,
                     struct group **group);
int group_from_list(const int *members, int size, struct session *session, struct group **group);

/* The first `count` members of a group. */
int group_first_members(struct group *whole, int count, struct group **group);

static inline struct group *group_retain(struct group *group)
{
    group->object.references += !object_is_predefined(&group->object);
    return group;
}

void group_release(struct group *group);

/* Makes an array, to be freed, that gives for each rank of `from` the same process's rank in `to`,
 * or WEFT_UNDEFINED. */
int group_translate(const struct group *from, const struct group *to, int **ranks);

/* Gives WEFT_IDENT, WEFT_SIMILAR or WEFT_UNEQUAL. */
int group_compare(const struct group *one, const struct group *other, int *result);

/* Whether no member is of another job. All members get the same answer. */
bool group_is_of_this_job(const struct group *group);
