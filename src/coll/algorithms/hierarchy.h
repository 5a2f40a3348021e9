/* Splits a team into two levels, for the algorithms that work within hosts and then among them. */
#pragma once

#include "coll/team.h"

/* This rank's group, and the leaders of all groups. */
struct team_hierarchy {
    struct team group, leaders; /* `leaders.rank` is the group's number */
    int leader;                 /* in `group` */
    int root;                   /* in `leaders` */
    bool is_leader;
};

/* Both need a host map, and make the root the leader of its group. The groups are whole hosts,
 * or subtrees of the fixed reduction tree that lie within a host. Reducing within subtrees and
 * then among them keeps the order of that tree. */
struct team_hierarchy hierarchy_by_host(const struct team *team, int root);
struct team_hierarchy hierarchy_by_subtree(const struct team *team, int root);
