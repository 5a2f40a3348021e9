#include "coll/algorithms/hierarchy.h"

#include <assert.h>

static int local_index(const struct coll_host_map *host_map, int rank)
{
    int index = 0;
    while (host_map->local_ranks[index] != rank)
        index++;
    return index;
}

static int host_index(const struct coll_host_map *host_map, int rank)
{
    return host_map->host_index[host_map->host_of(host_map->context, rank)];
}

static struct team_hierarchy finish_hierarchy(struct team_hierarchy hierarchy,
                                              const struct team *team, int root)
{
    hierarchy.group.local = hierarchy.leaders.local = team->local;
    hierarchy.leaders.replaced = team_member(&hierarchy.leaders, hierarchy.root);
    hierarchy.leaders.replacement = root;
    hierarchy.is_leader = hierarchy.group.rank == hierarchy.leader;
    return hierarchy;
}

struct team_hierarchy hierarchy_by_host(const struct team *team, int root)
{
    assert(team->host_map);
    const struct coll_host_map *host_map = team->host_map;
    struct team_hierarchy hierarchy = {
        .group = team_of_all(local_index(host_map, team->rank), host_map->local_size),
        .leaders = team_of_all(host_index(host_map, team->rank), host_map->host_count),
        .root = host_index(host_map, root),
    };
    hierarchy.group.ranks = host_map->local_ranks;
    hierarchy.leaders.ranks = host_map->leaders;
    if (hierarchy.root == hierarchy.leaders.rank)
        hierarchy.leader = local_index(host_map, root);
    return finish_hierarchy(hierarchy, team, root);
}

struct team_hierarchy hierarchy_by_subtree(const struct team *team, int root)
{
    assert(team->host_map && team->host_map->subtree > 1);
    int width = team->host_map->subtree, first = team->rank / width * width;
    struct team_hierarchy hierarchy = {
        .group = team_of_all(team->rank - first, MIN(width, team->size - first)),
        .leaders = team_of_all(team->rank / width, (team->size + width - 1) / width),
        .root = root / width,
    };
    hierarchy.group.first = first;
    hierarchy.leaders.stride = width;
    if (hierarchy.root == hierarchy.leaders.rank)
        hierarchy.leader = root - first;
    return finish_hierarchy(hierarchy, team, root);
}
