/* Allreduce algorithms: recursive doubling, recursive halving (recursive_halving.c), linear
 * reduce-scatter and allgather, and two levels by host. */
#include "base/parameter.h"
#include "coll/algorithms/algorithms.h"
#include "coll/algorithms/operands.h"
#include "coll/algorithms/recursive_halving.h"
#include "coll/algorithms/reduction_select.h"

enum { LONG_REDUCTION = 16 * KIB };

/* Exchanges the results of two sibling subtrees. The right one may have fewer members than the
 * left. Each of them then serves a column of the left's members, down a binary heap in which it
 * is node 0. */
static void exchange_subtrees(struct plan *plan, const struct team *team, int half, struct span own,
                              struct span incoming)
{
    int rank = team->rank, left = rank & -(2 * half), right = left + half;
    int width = MIN(half, team->size - right);
    int column = (rank & (half - 1)) % width, node = rank < right ? (rank - left) / width + 1 : 0;
    int top = left + column; /* node 1 */

    if (node == 1)
        plan_send(plan, team, right + column, own);
    if (node > 0) {
        int parent = (node - 1) / 2;
        plan_receive(plan, team, parent ? top + (parent - 1) * width : right + column, incoming);
        plan_wait(plan);
    }
    for (int child = 2 * node + 1; child <= 2 * node + 2; child++)
        if (top + (child - 1) * width < right)
            plan_send(plan, team, top + (child - 1) * width, node > 0 ? incoming : own);
    if (node == 0)
        plan_receive(plan, team, top, incoming);
    plan_wait(plan);
}

static void allreduce_doubling(struct plan *plan, const struct team *team, struct span input,
                               struct span output)
{
    struct partial_result partial = partial_create(input);
    for (int half = 1; half < team->size; half *= 2) {
        int sibling = (team->rank & -half) ^ half;
        if (sibling >= team->size)
            continue;
        exchange_subtrees(plan, team, half, partial.value, partial_incoming(plan, &partial));
        partial_reduce(plan, &partial, sibling < team->rank,
                       2 * half >= team->size ? &output : NULL);
    }
}

static void allreduce_linear(struct plan *plan, const struct team *team, struct span input,
                             struct span output)
{
    struct span_partition partition = span_partition_even(input.count, team->size);
    plan_reduce_scatter_linear(plan, team, input, &partition,
                               span_pieces(output, &partition, team->rank, team->rank + 1));
    plan_allgather_dissemination(plan, team, output, &partition, -1);
}

static void allreduce_hosts(struct plan *plan, const struct team_hierarchy *hierarchy,
                            struct span input, struct span output)
{
    plan_reduce(plan, &hierarchy->group, input, output, hierarchy->leader);
    if (hierarchy->is_leader)
        plan_allreduce(plan, &hierarchy->leaders, output, output);
    plan_bcast(plan, &hierarchy->group, output, hierarchy->leader);
}

static int select_flat_algorithm(const struct team *team, bool long_data)
{
    if (parameters.coll_allreduce != ALGORITHM_AUTO && parameters.coll_allreduce != ALLREDUCE_HOSTS)
        return parameters.coll_allreduce;
    if (!long_data)
        return ALLREDUCE_DOUBLING;
    bool uneven = team->size != highest_bit(team->size);
    return uneven && team->size <= MOST_FOR_LINEAR ? ALLREDUCE_LINEAR : ALLREDUCE_HALVING;
}

void plan_allreduce(struct plan *plan, const struct team *team, struct span input,
                    struct span output)
{
    if (plan_without_messages(plan, team, input, output))
        return;
    bool long_data = is_long(team, input, LONG_REDUCTION);
    int flat = select_flat_algorithm(team, long_data);
    struct team_hierarchy hierarchy;
    if (selects_hosts(team, parameters.coll_allreduce, ALLREDUCE_HOSTS, long_data) &&
        find_hierarchy(plan, team, input, 0, &hierarchy))
        allreduce_hosts(plan, &hierarchy, input, output);
    else if (flat == ALLREDUCE_DOUBLING)
        allreduce_doubling(plan, team, input, output);
    else if (flat == ALLREDUCE_HALVING)
        allreduce_halving(plan, team, input, output);
    else
        allreduce_linear(plan, team, input, output);
}
