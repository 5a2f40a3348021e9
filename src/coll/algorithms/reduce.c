/* Reduce algorithms: binomial tree, recursive halving (recursive_halving.c), and two levels by
 * host. */
#include "base/parameter.h"
#include "coll/algorithms/algorithms.h"
#include "coll/algorithms/operands.h"
#include "coll/algorithms/recursive_halving.h"
#include "coll/algorithms/reduction_select.h"

enum { LONG_ROOTED_REDUCTION = 128 * KIB };

/* The root holds the result of every subtree that it is in, and the first member that of others. */
static int holder(int first, int size, int root)
{
    return root >= first && root - first < size ? root : first;
}

static void reduce_tree(struct plan *plan, const struct team *team, struct span input,
                        struct span output, int root)
{
    struct partial_result partial = partial_create(input);
    int rank = team->rank;
    for (int half = 1; half < team->size; half *= 2) {
        int sibling = (rank & -half) ^ half;
        if (sibling >= team->size)
            continue;
        int parent = holder(rank & -(2 * half), 2 * half, root);
        if (parent != rank) {
            plan_send(plan, team, parent, partial.value);
            plan_wait(plan);
            return;
        }
        plan_receive(plan, team, holder(sibling, half, root), partial_incoming(plan, &partial));
        plan_wait(plan);
        partial_reduce(plan, &partial, sibling < rank, 2 * half >= team->size ? &output : NULL);
    }
}

static void reduce_hosts(struct plan *plan, const struct team_hierarchy *hierarchy,
                         struct span input, struct span output, bool is_root)
{
    if (hierarchy->is_leader && !is_root)
        output = plan_scratch_like(plan, input);
    plan_reduce(plan, &hierarchy->group, input, output, hierarchy->leader);
    if (hierarchy->is_leader)
        plan_reduce(plan, &hierarchy->leaders, output, output, hierarchy->root);
}

void plan_reduce(struct plan *plan, const struct team *team, struct span input, struct span output,
                 int root)
{
    if (plan_without_messages(plan, team, input, output))
        return;
    int64_t forced = parameters.coll_reduce;
    bool long_data = is_long(team, input, LONG_ROOTED_REDUCTION);
    struct team_hierarchy hierarchy;
    if (selects_hosts(team, forced, REDUCE_HOSTS, long_data) &&
        find_hierarchy(plan, team, input, root, &hierarchy))
        reduce_hosts(plan, &hierarchy, input, output, team->rank == root);
    else if (forced == REDUCE_HALVING || (forced != REDUCE_TREE && long_data && team->size > 2))
        reduce_halving(plan, team, input,
                       team->rank == root ? output : plan_scratch_like(plan, input), root);
    else
        reduce_tree(plan, team, input, output, root);
}
