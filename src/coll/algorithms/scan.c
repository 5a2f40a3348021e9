/* Scan and exscan algorithms: recursive doubling, and linear. Each prefix is the fixed tree of
 * the members that it covers. */
#include "base/parameter.h"
#include "coll/algorithms/algorithms.h"
#include "coll/algorithms/operands.h"

enum { FEWEST_FOR_LINEAR = 5, LONG_PIECE = 8 * KIB };

/* Partners swap the results of their subtrees, and the upper one puts the lower's before its
 * prefix. */
static void scan_doubling(struct plan *plan, const struct team *team, struct span input,
                          struct span output, bool inclusive)
{
    struct partial_result subtree = partial_create(input);
    const struct span *prefix = inclusive ? &input : NULL;
    for (int half = 1; half < team->size && span_bytes(input) > 0; half *= 2) {
        int partner = team->rank ^ half;
        if (partner >= team->size)
            continue;
        bool is_upper = partner < team->rank;
        bool more_follow = (team->rank | (2 * half - 1)) + 1 < team->size;
        struct span incoming = partial_incoming(plan, &subtree);
        if (!is_upper || more_follow)
            plan_send(plan, team, partner, subtree.value);
        if (is_upper || more_follow)
            plan_receive(plan, team, partner, incoming);
        plan_wait(plan);
        if (more_follow)
            partial_reduce(plan, &subtree, is_upper, NULL);
        if (!is_upper)
            continue;
        if (prefix)
            plan_local_reduce(plan, incoming, *prefix, output);
        else
            plan_copy(plan, incoming, output);
        prefix = &output;
    }
    if (prefix)
        plan_copy(plan, *prefix, output);
}

/* The same steps as doubling takes, all on one member. */
static void scan_locally(struct plan *plan, const struct scratch_array *pieces, int count)
{
    for (int half = 1; half < count; half *= 2)
        for (int member = half; member < count; member++)
            if (member & half)
                plan_local_reduce(plan, scratch_array_at(pieces, (member & -half) - 1),
                                  scratch_array_at(pieces, member),
                                  scratch_array_at(pieces, member));
}

/* Each member makes one piece of all prefixes, so it sends less than twice its data. */
static void scan_linear(struct plan *plan, const struct team *team, struct span input,
                        struct span output, bool inclusive)
{
    int rank = team->rank, lag = !inclusive, operands = team->size - lag;
    struct span_partition partition = span_partition_even(input.count, team->size);
    struct span own = span_pieces(input, &partition, rank, rank + 1);
    struct scratch_array pieces = scratch_array_create(plan, own, team->size);
    plan_copy(plan, own, scratch_array_at(&pieces, rank));
    for (int step = 1; step < team->size; step++) {
        int from = team_wrap(team, rank - step), to = team_wrap(team, rank + step);
        if (from < operands)
            plan_receive(plan, team, from, scratch_array_at(&pieces, from));
        if (rank < operands)
            plan_send(plan, team, to, span_pieces(input, &partition, to, to + 1));
        plan_throttle(plan, step);
    }
    plan_wait(plan);

    scan_locally(plan, &pieces, operands);
    if (rank >= lag)
        plan_copy(plan, scratch_array_at(&pieces, rank - lag),
                  span_pieces(output, &partition, rank, rank + 1));
    for (int step = 1; step < team->size; step++) {
        int from = team_wrap(team, rank - step), to = team_wrap(team, rank + step);
        if (rank >= lag)
            plan_receive(plan, team, from, span_pieces(output, &partition, from, from + 1));
        if (to >= lag)
            plan_send(plan, team, to, scratch_array_at(&pieces, to - lag));
        plan_throttle(plan, step);
    }
    plan_wait(plan);
}

static bool selects_linear(const struct team *team, struct span input)
{
    if (span_bytes(input) == 0)
        return false;
    if (parameters.coll_scan != ALGORITHM_AUTO)
        return parameters.coll_scan == SCAN_LINEAR;
    return team->size >= FEWEST_FOR_LINEAR && input.count >= team->size &&
           span_bytes(input) / team->size >= LONG_PIECE;
}

void plan_scan(struct plan *plan, const struct team *team, struct span input, struct span output,
               bool inclusive)
{
    (selects_linear(team, input) ? scan_linear : scan_doubling)(plan, team, input, output,
                                                                inclusive);
}
