#include "coll/team.h"

#include "base/error.h"

#include <stdlib.h>

static void survey(struct placement *placement, int size, int own_host)
{
    int runs = 0, boundaries = 0, previous = -1;
    for (int rank = 0; rank < size; rank++) {
        int host = placement->host_of(placement->context, rank);
        if (host != previous) {
            runs++;
            boundaries |= rank;
            previous = host;
        }
        if (placement->place_of_host[host] < 0) {
            placement->place_of_host[host] = placement->host_count;
            placement->leaders[placement->host_count++] = rank;
        }
        if (host == own_host)
            placement->mates[placement->mate_count++] = rank;
    }
    placement->leaders[placement->host_count] = size;
    placement->consecutive = runs == placement->host_count;
    placement->subtree = lowest_bit(boundaries);
}

int placement_create(int rank, int size, int host_limit, host_finder *host_of, const void *context,
                     struct placement **placement)
{
    *placement = NULL;
    int own_host = host_of(context, rank), mate_count = 0;
    for (int other = 0; other < size; other++)
        mate_count += host_of(context, other) == own_host;

    size_t numbers = 2 * (size_t)host_limit + 1 + mate_count;
    struct placement *made = malloc(sizeof *made + numbers * sizeof(int));
    if (!made)
        return fail_no_memory("the list of a communicator's hosts");
    *made = (struct placement){.host_of = host_of, .context = context};
    made->place_of_host = (int *)(made + 1);
    made->leaders = made->place_of_host + host_limit;
    made->mates = made->leaders + host_limit + 1;
    for (int host = 0; host < host_limit; host++)
        made->place_of_host[host] = -1;
    survey(made, size, own_host);
    if (made->host_count == size)
        free(made);
    else
        *placement = made;
    return 0;
}

struct team team_rooted_at(const struct team *team, int root)
{
    struct team rooted = *team;
    rooted.rank = team_wrap(team, team->rank - root);
    rooted.shift = team_wrap(team, team->shift + root);
    rooted.placement = NULL;
    return rooted;
}

static int place_among_mates(const struct placement *placement, int rank)
{
    int place = 0;
    while (placement->mates[place] != rank)
        place++;
    return place;
}

static int place_of_host(const struct placement *placement, int rank)
{
    return placement->place_of_host[placement->host_of(placement->context, rank)];
}

static struct levels finish_levels(struct levels levels, const struct team *team, int root)
{
    levels.group.local = levels.leaders.local = team->local;
    levels.leaders.replaced = team_member(&levels.leaders, levels.root);
    levels.leaders.replacement = root;
    levels.leads = levels.group.rank == levels.leader;
    return levels;
}

struct levels levels_by_host(const struct team *team, int root)
{
    const struct placement *placement = team->placement;
    struct levels levels = {
        .group = team_of_all(place_among_mates(placement, team->rank), placement->mate_count),
        .leaders = team_of_all(place_of_host(placement, team->rank), placement->host_count),
        .root = place_of_host(placement, root),
    };
    levels.group.ranks = placement->mates;
    levels.leaders.ranks = placement->leaders;
    if (levels.root == levels.leaders.rank)
        levels.leader = place_among_mates(placement, root);
    return finish_levels(levels, team, root);
}

struct levels levels_by_subtree(const struct team *team, int root)
{
    int width = team->placement->subtree, first = team->rank / width * width;
    struct levels levels = {
        .group = team_of_all(team->rank - first, MIN(width, team->size - first)),
        .leaders = team_of_all(team->rank / width, (team->size + width - 1) / width),
        .root = root / width,
    };
    levels.group.first = first;
    levels.leaders.stride = width;
    if (levels.root == levels.leaders.rank)
        levels.leader = root - first;
    return finish_levels(levels, team, root);
}
