/* The tests by which reduce, allreduce and reduce-scatter select an algorithm. */
#pragma once

#include "coll/algorithms/algorithms.h"

enum { MOST_FOR_LINEAR = 16 }; /* members */

/* Whole hosts may be combined first only if the order makes no difference. */
static inline bool find_hierarchy(const struct plan *plan, const struct team *team,
                                  struct span input, int root, struct team_hierarchy *hierarchy)
{
    if (op_is_exact(plan->op, input.type))
        *hierarchy = hierarchy_by_host(team, root);
    else if (team->host_map->subtree > 1)
        *hierarchy = hierarchy_by_subtree(team, root);
    else
        return false;
    return true;
}

static inline bool is_long(const struct team *team, struct span input, int64_t threshold)
{
    return span_bytes(input) >= threshold && input.count >= team->size;
}

/* Halving already keeps most of a long reduction within hosts that have consecutive ranks. */
static inline bool selects_hosts(const struct team *team, int64_t forced, int hosts, bool long_data)
{
    if (!team->host_map)
        return false;
    return forced == ALGORITHM_AUTO ? !long_data || !team->host_map->consecutive : forced == hosts;
}

/* Plans the cases that need no messages, and returns whether this is one. */
static inline bool plan_without_messages(struct plan *plan, const struct team *team,
                                         struct span input, struct span output)
{
    if (team->size == 1)
        plan_copy(plan, input, output);
    return team->size == 1 || span_bytes(input) == 0;
}
