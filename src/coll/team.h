/* Teams: the ranks that an algorithm runs on, numbered from 0, and the hosts that they share. */
#pragma once

#include "base/compiler.h"

typedef int host_finder(const void *context, int rank);

/* Where a communicator's ranks run. It is the same for all of them, apart from `mates`. */
struct placement {
    host_finder *host_of;
    const void *context;
    int host_count;
    int *leaders;       /* each host's lowest rank, rising, and then the communicator's size */
    int *place_of_host; /* in `leaders`, by the host's own number */
    int *mates;         /* the ranks of this host, rising */
    int mate_count;
    bool consecutive; /* every host has one run of ranks */
    int subtree;      /* the largest power of two such that no host ends inside a run of so many */
};

/* For ranks on several hosts, which are numbered below `host_limit`. Gives NULL if each has only
 * one. The result is for free(). */
int placement_create(int rank, int size, int host_limit, host_finder *host_of, const void *context,
                     struct placement **placement);

struct team {
    int rank, size;
    /* Member i has the rank first + i * stride, or ranks[i], with i counted from `shift`. */
    int first, stride, shift;
    const int *ranks;
    int replaced, replacement;         /* one rank may stand in for another */
    bool local;                        /* these are ranks in an intercommunicator's own group */
    const struct placement *placement; /* only if member i is rank i; may be NULL */
};

static inline struct team team_of_all(int rank, int size)
{
    return (struct team){.rank = rank, .size = size, .stride = 1};
}

/* For an index that is less than one turn outside the team. */
static inline int team_wrap(const struct team *team, int index)
{
    return index < 0 ? index + team->size : index >= team->size ? index - team->size : index;
}

static inline int team_member(const struct team *team, int index)
{
    index = team_wrap(team, index + team->shift);
    int rank = team->ranks ? team->ranks[index] : team->first + index * team->stride;
    return rank == team->replaced ? team->replacement : rank;
}

/* The same members, rotated so that `root` is number 0. */
struct team team_rooted_at(const struct team *team, int root);

/* A team in two levels: this rank's group, and the leaders of all groups. */
struct levels {
    struct team group, leaders; /* `leaders.rank` is the group's number */
    int leader;                 /* in `group` */
    int root;                   /* in `leaders` */
    bool leads;
};

/* Both need a placement, and make the root lead its group. Subtrees lie within hosts too, and
 * reducing within them and then among them follows the fixed tree. */
struct levels levels_by_host(const struct team *team, int root);
struct levels levels_by_subtree(const struct team *team, int root);

static inline int lowest_bit(int number)
{
    return number & -number;
}

static inline int highest_bit(int number)
{
    return 1 << (31 - __builtin_clz((unsigned)number));
}

/* In the binomial tree under member 0, a member's parent is its number without the lowest bit, and
 * its subtree is the run of this many members that it begins. */
static inline int binomial_size(const struct team *team, int member)
{
    return member ? MIN(lowest_bit(member), team->size - member) : team->size;
}

/* The distance to a member's last child, or 0. Halving it gives the others. */
static inline int binomial_reach(const struct team *team)
{
    int size = binomial_size(team, team->rank);
    return size > 1 ? highest_bit(size - 1) : 0;
}

static inline int binomial_parent(const struct team *team)
{
    return team->rank - lowest_bit(team->rank);
}
