/* Reduce-scatter algorithms: linear, and recursive halving (recursive_halving.c). */
#include "base/parameter.h"
#include "coll/algorithms/algorithms.h"
#include "coll/algorithms/operands.h"
#include "coll/algorithms/recursive_halving.h"
#include "coll/algorithms/reduction_select.h"

struct span plan_reduce_scatter_input(struct plan *plan, const struct collective *call, int members,
                                      struct span_partition *partition)
{
    const struct span_blocks *receive = &call->receive;
    *partition = receive->counts ? plan_partition(plan, receive->counts, members, 1)
                                 : (struct span_partition){.each = receive->first.count};
    return span_pieces(collective_operand(call), partition, 0, members);
}

/* One piece from every member. All but this member's own are in scratch memory. */
struct piece_operands {
    struct span own;
    struct scratch_array others;
    int rank;
};

static struct span operand_of(const struct piece_operands *operands, int member)
{
    if (member == operands->rank)
        return operands->own;
    return scratch_array_at(&operands->others, member - (member > operands->rank));
}

static struct span reduce_subtree(struct plan *plan, const struct piece_operands *operands,
                                  int first, int count, const struct span *output)
{
    if (count == 1)
        return operand_of(operands, first);
    int half = highest_bit(count - 1);
    struct span left = reduce_subtree(plan, operands, first, half, NULL);
    struct span right = reduce_subtree(plan, operands, first + half, count - half, NULL);
    struct span result = output ? *output : span_starts_with(right, operands->own) ? left : right;
    plan_local_reduce(plan, left, right, result);
    return result;
}

/* Every member sends every other its piece. */
void plan_reduce_scatter_linear(struct plan *plan, const struct team *team, struct span input,
                                const struct span_partition *partition, struct span output)
{
    int rank = team->rank;
    struct piece_operands operands = {.own = span_pieces(input, partition, rank, rank + 1),
                                      .rank = rank};
    operands.others = scratch_array_create(plan, operands.own, team->size - 1);

    for (int step = 1; step < team->size; step++) {
        int source = team_wrap(team, rank - step), destination = team_wrap(team, rank + step);
        plan_receive(plan, team, source, operand_of(&operands, source));
        plan_send(plan, team, destination,
                  span_pieces(input, partition, destination, destination + 1));
        plan_throttle(plan, step);
    }
    plan_wait(plan);
    reduce_subtree(plan, &operands, 0, team->size, &output);
}

void plan_reduce_scatter(struct plan *plan, const struct team *team, struct span input,
                         const struct span_partition *partition, struct span output)
{
    if (plan_without_messages(plan, team, input, output))
        return;
    int64_t forced = parameters.coll_reduce_scatter;
    if (forced == ALGORITHM_AUTO ? team->size > MOST_FOR_LINEAR
                                 : forced == REDUCE_SCATTER_HALVING) {
        reduce_scatter_halving(plan, team, input, partition, output);
        return;
    }
    /* In place, the output may overlap a part of this member's own piece. */
    struct span result = span_starts_with(input, output) ? plan_scratch_like(plan, output) : output;
    plan_reduce_scatter_linear(plan, team, input, partition, result);
    plan_copy(plan, result, output);
}
