#include "base/parameter.h"
#include "coll/algorithms/algorithms.h"

enum { LONG_BCAST = 128 * KIB, FEWEST_TO_SCATTER = 5 };

void plan_fan_out(struct plan *plan, const struct team *team, struct span data)
{
    if (team->rank > 0)
        plan_receive(plan, team, binomial_parent(team), data);
    plan_wait(plan);
    for (int distance = binomial_reach(team); distance > 0; distance /= 2)
        plan_send(plan, team, team->rank + distance, data);
    plan_wait(plan);
}

static struct span subtree_pieces(const struct team *team, struct span data,
                                  const struct cuts *cuts, int member)
{
    return span_pieces(data, cuts, member, member + binomial_size(team, member));
}

static void scatter_and_disseminate(struct plan *plan, const struct team *team, struct span bytes)
{
    struct cuts cuts = cuts_even(bytes.count, team->size);
    if (team->rank > 0)
        plan_receive(plan, team, binomial_parent(team),
                     subtree_pieces(team, bytes, &cuts, team->rank));
    plan_wait(plan);
    for (int distance = binomial_reach(team); distance > 0; distance /= 2)
        plan_send(plan, team, team->rank + distance,
                  subtree_pieces(team, bytes, &cuts, team->rank + distance));
    plan_wait(plan);
    plan_disseminate(plan, team, bytes, &cuts, 0);
}

/* Members may use different types, so the data is cut as packed bytes. */
static void in_pieces(struct plan *plan, const struct team *team, struct span data)
{
    if (data.type->contiguous) {
        struct span bytes = {data.address + (uintptr_t)data.type->true_lower_bound,
                             span_bytes(data), datatype_predefined(WEFT_BYTE), data.scratch};
        scatter_and_disseminate(plan, team, bytes);
        return;
    }
    struct span packed = plan_bytes(plan, span_bytes(data));
    if (team->rank == 0)
        plan_copy(plan, data, packed);
    scatter_and_disseminate(plan, team, packed);
    if (team->rank > 0)
        plan_copy(plan, packed, data);
}

static int choose(const struct team *team, int64_t bytes)
{
    if (parameters.coll_bcast != ALGORITHM_AUTO && parameters.coll_bcast != BCAST_HOSTS)
        return parameters.coll_bcast;
    if (team->placement)
        return BCAST_HOSTS;
    return bytes >= LONG_BCAST && team->size >= FEWEST_TO_SCATTER ? BCAST_SCATTER : BCAST_TREE;
}

static void within(struct plan *plan, const struct team *team, struct span data, int root)
{
    struct team rooted = team_rooted_at(team, root);
    if (choose(&rooted, span_bytes(data)) == BCAST_SCATTER)
        in_pieces(plan, &rooted, data);
    else
        plan_fan_out(plan, &rooted, data);
}

void plan_bcast(struct plan *plan, const struct team *team, struct span data, int root)
{
    if (team->size == 1 || span_bytes(data) == 0)
        return;
    if (choose(team, span_bytes(data)) != BCAST_HOSTS) {
        within(plan, team, data, root);
        return;
    }
    struct levels levels = levels_by_host(team, root);
    if (levels.leads)
        within(plan, &levels.leaders, data, levels.root);
    within(plan, &levels.group, data, levels.leader);
}
