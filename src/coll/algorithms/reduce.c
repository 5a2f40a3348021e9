/* Reductions. Those that halve the data are in halving.c, and scans in scan.c. */
#include "base/parameter.h"
#include "coll/algorithms/algorithms.h"
#include "coll/algorithms/operands.h"
#include "coll/algorithms/recursive_halving.h"

enum { LONG_REDUCTION = 16 * KIB, LONG_ROOTED_REDUCTION = 128 * KIB, MOST_FOR_LINEAR = 16 };

/* The root holds the result of every subtree that it is in, and the first member that of others. */
static int holder(int first, int size, int root)
{
    return root >= first && root - first < size ? root : first;
}

static void reduce_by_tree(struct plan *plan, const struct team *team, struct span input,
                           struct span output, int root)
{
    struct partial partial = partial_create(input);
    int rank = team->rank;
    for (int half = 1; half < team->size; half *= 2) {
        int sibling = (rank & -half) ^ half;
        if (sibling >= team->size)
            continue;
        int joiner = holder(rank & -(2 * half), 2 * half, root);
        if (joiner != rank) {
            plan_send(plan, team, joiner, partial.value);
            plan_wait(plan);
            return;
        }
        plan_receive(plan, team, holder(sibling, half, root), partial_inbox(plan, &partial));
        plan_wait(plan);
        partial_join(plan, &partial, sibling < rank, 2 * half >= team->size ? &output : NULL);
    }
}

/* The right subtree may have fewer members than the left. Each of them then serves a column of the
 * left's members, down a binary heap in which it is node 0. */
static void swap_subtrees(struct plan *plan, const struct team *team, int half, struct span own,
                          struct span inbox)
{
    int rank = team->rank, left = rank & -(2 * half), right = left + half;
    int width = MIN(half, team->size - right);
    int column = (rank & (half - 1)) % width, node = rank < right ? (rank - left) / width + 1 : 0;
    int top = left + column; /* node 1 */

    if (node == 1)
        plan_send(plan, team, right + column, own);
    if (node > 0) {
        int parent = (node - 1) / 2;
        plan_receive(plan, team, parent ? top + (parent - 1) * width : right + column, inbox);
        plan_wait(plan);
    }
    for (int child = 2 * node + 1; child <= 2 * node + 2; child++)
        if (top + (child - 1) * width < right)
            plan_send(plan, team, top + (child - 1) * width, node > 0 ? inbox : own);
    if (node == 0)
        plan_receive(plan, team, top, inbox);
    plan_wait(plan);
}

static void allreduce_by_doubling(struct plan *plan, const struct team *team, struct span input,
                                  struct span output)
{
    struct partial partial = partial_create(input);
    for (int half = 1; half < team->size; half *= 2) {
        int sibling = (team->rank & -half) ^ half;
        if (sibling >= team->size)
            continue;
        swap_subtrees(plan, team, half, partial.value, partial_inbox(plan, &partial));
        partial_join(plan, &partial, sibling < team->rank, 2 * half >= team->size ? &output : NULL);
    }
}

/* One piece from every member. All but this member's own are in scratch memory, evenly spaced. */
struct operands {
    struct span own;
    struct column others;
    int rank;
};

static struct span operand_of(const struct operands *operands, int member)
{
    if (member == operands->rank)
        return operands->own;
    return column_at(&operands->others, member - (member > operands->rank));
}

static struct span fold(struct plan *plan, const struct operands *operands, int first, int count,
                        const struct span *output)
{
    if (count == 1)
        return operand_of(operands, first);
    int half = highest_bit(count - 1);
    struct span left = fold(plan, operands, first, half, NULL);
    struct span right = fold(plan, operands, first + half, count - half, NULL);
    struct span result = output ? *output : span_starts_with(right, operands->own) ? left : right;
    plan_reduce(plan, left, right, result);
    return result;
}

/* Every member sends every other its piece. The output may be the input's own piece. */
static void reduce_scatter_linearly(struct plan *plan, const struct team *team, struct span input,
                                    const struct cuts *cuts, struct span output)
{
    int rank = team->rank;
    struct operands operands = {.own = span_pieces(input, cuts, rank, rank + 1), .rank = rank};
    operands.others = column_create(plan, operands.own, team->size - 1);

    for (int turn = 1; turn < team->size; turn++) {
        int source = team_wrap(team, rank - turn), destination = team_wrap(team, rank + turn);
        plan_receive(plan, team, source, operand_of(&operands, source));
        plan_send(plan, team, destination, span_pieces(input, cuts, destination, destination + 1));
        plan_pace(plan, turn);
    }
    plan_wait(plan);
    fold(plan, &operands, 0, team->size, &output);
}

/* Whole hosts may be combined first only if the order makes no difference. */
static bool find_levels(const struct plan *plan, const struct team *team, struct span input,
                        int root, struct levels *levels)
{
    if (op_is_exact(plan->op, input.type))
        *levels = levels_by_host(team, root);
    else if (team->placement->subtree > 1)
        *levels = levels_by_subtree(team, root);
    else
        return false;
    return true;
}

static bool is_long(const struct team *team, struct span input, int64_t threshold)
{
    return span_bytes(input) >= threshold && input.count >= team->size;
}

/* Halving already keeps most of a long reduction within hosts that have consecutive ranks. */
static bool tries_hosts(const struct team *team, int64_t forced, int hosts, bool long_data)
{
    if (!team->placement)
        return false;
    return forced == ALGORITHM_AUTO ? !long_data || !team->placement->consecutive : forced == hosts;
}

/* Covers the cases that need no messages. */
static bool settle_alone(struct plan *plan, const struct team *team, struct span input,
                         struct span output)
{
    if (team->size == 1)
        plan_copy(plan, input, output);
    return team->size == 1 || span_bytes(input) == 0;
}

void plan_reduce_to(struct plan *plan, const struct team *team, struct span input,
                    struct span output, int root)
{
    if (settle_alone(plan, team, input, output))
        return;
    int64_t forced = parameters.coll_reduce;
    bool long_data = is_long(team, input, LONG_ROOTED_REDUCTION);
    struct levels levels;
    if (tries_hosts(team, forced, REDUCE_HOSTS, long_data) &&
        find_levels(plan, team, input, root, &levels)) {
        if (levels.leads && team->rank != root)
            output = plan_like(plan, input);
        plan_reduce_to(plan, &levels.group, input, output, levels.leader);
        if (levels.leads)
            plan_reduce_to(plan, &levels.leaders, output, output, levels.root);
    } else if (forced == REDUCE_HALVING || (forced != REDUCE_TREE && long_data && team->size > 2)) {
        halving_reduce(plan, team, input, team->rank == root ? output : plan_like(plan, input),
                       root);
    } else {
        reduce_by_tree(plan, team, input, output, root);
    }
}

static int choose_flat_allreduce(const struct team *team, bool long_data)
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
    if (settle_alone(plan, team, input, output))
        return;
    bool long_data = is_long(team, input, LONG_REDUCTION);
    int flat = choose_flat_allreduce(team, long_data);
    struct levels levels;
    if (tries_hosts(team, parameters.coll_allreduce, ALLREDUCE_HOSTS, long_data) &&
        find_levels(plan, team, input, 0, &levels)) {
        plan_reduce_to(plan, &levels.group, input, output, levels.leader);
        if (levels.leads)
            plan_allreduce(plan, &levels.leaders, output, output);
        plan_bcast(plan, &levels.group, output, levels.leader);
    } else if (flat == ALLREDUCE_DOUBLING) {
        allreduce_by_doubling(plan, team, input, output);
    } else if (flat == ALLREDUCE_HALVING) {
        halving_allreduce(plan, team, input, output);
    } else {
        struct cuts cuts = cuts_even(input.count, team->size);
        reduce_scatter_linearly(plan, team, input, &cuts,
                                span_pieces(output, &cuts, team->rank, team->rank + 1));
        plan_disseminate(plan, team, output, &cuts, -1);
    }
}

void plan_reduce_scatter(struct plan *plan, const struct team *team, struct span input,
                         const struct cuts *cuts, struct span output)
{
    if (settle_alone(plan, team, input, output))
        return;
    int64_t forced = parameters.coll_reduce_scatter;
    if (forced == ALGORITHM_AUTO ? team->size > MOST_FOR_LINEAR
                                 : forced == REDUCE_SCATTER_HALVING) {
        halving_reduce_scatter(plan, team, input, cuts, output);
        return;
    }
    /* In place, the output may overlap a part of this member's own piece. */
    struct span result = span_starts_with(input, output) ? plan_like(plan, output) : output;
    reduce_scatter_linearly(plan, team, input, cuts, result);
    plan_copy(plan, result, output);
}
