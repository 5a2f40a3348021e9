/* Scans. Each prefix is the fixed tree of the members that it covers. */
#include "base/parameter.h"
#include "coll/algorithms/algorithms.h"
#include "coll/algorithms/operands.h"

enum { FEWEST_FOR_LINEAR = 5, LONG_PIECE = 8 * KIB };

/* Partners swap the results of their subtrees, and the upper one puts the lower's before its
 * prefix. */
static void scan_by_doubling(struct plan *plan, const struct team *team, struct span input,
                             struct span output, bool inclusive)
{
    struct partial subtree = partial_create(input);
    const struct span *prefix = inclusive ? &input : NULL;
    for (int half = 1; half < team->size && span_bytes(input) > 0; half *= 2) {
        int partner = team->rank ^ half;
        if (partner >= team->size)
            continue;
        bool is_upper = partner < team->rank;
        bool more_follow = (team->rank | (2 * half - 1)) + 1 < team->size;
        struct span inbox = partial_inbox(plan, &subtree);
        if (!is_upper || more_follow)
            plan_send(plan, team, partner, subtree.value);
        if (is_upper || more_follow)
            plan_receive(plan, team, partner, inbox);
        plan_wait(plan);
        if (more_follow)
            partial_join(plan, &subtree, is_upper, NULL);
        if (!is_upper)
            continue;
        if (prefix)
            plan_reduce(plan, inbox, *prefix, output);
        else
            plan_copy(plan, inbox, output);
        prefix = &output;
    }
    if (prefix)
        plan_copy(plan, *prefix, output);
}

/* The same steps as doubling takes, all on one member. */
static void scan_column(struct plan *plan, const struct column *column, int count)
{
    for (int half = 1; half < count; half *= 2)
        for (int member = half; member < count; member++)
            if (member & half)
                plan_reduce(plan, column_at(column, (member & -half) - 1),
                            column_at(column, member), column_at(column, member));
}

/* Each member makes one piece of all prefixes, so it sends less than twice its data. */
static void scan_linearly(struct plan *plan, const struct team *team, struct span input,
                          struct span output, bool inclusive)
{
    int rank = team->rank, lag = !inclusive, operands = team->size - lag;
    struct cuts cuts = cuts_even(input.count, team->size);
    struct span own = span_pieces(input, &cuts, rank, rank + 1);
    struct column column = column_create(plan, own, team->size);
    plan_copy(plan, own, column_at(&column, rank));
    for (int turn = 1; turn < team->size; turn++) {
        int from = team_wrap(team, rank - turn), to = team_wrap(team, rank + turn);
        if (from < operands)
            plan_receive(plan, team, from, column_at(&column, from));
        if (rank < operands)
            plan_send(plan, team, to, span_pieces(input, &cuts, to, to + 1));
        plan_pace(plan, turn);
    }
    plan_wait(plan);

    scan_column(plan, &column, operands);
    if (rank >= lag)
        plan_copy(plan, column_at(&column, rank - lag), span_pieces(output, &cuts, rank, rank + 1));
    for (int turn = 1; turn < team->size; turn++) {
        int from = team_wrap(team, rank - turn), to = team_wrap(team, rank + turn);
        if (rank >= lag)
            plan_receive(plan, team, from, span_pieces(output, &cuts, from, from + 1));
        if (to >= lag)
            plan_send(plan, team, to, column_at(&column, to - lag));
        plan_pace(plan, turn);
    }
    plan_wait(plan);
}

static bool takes_linear(const struct team *team, struct span input)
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
    (takes_linear(team, input) ? scan_linearly : scan_by_doubling)(plan, team, input, output,
                                                                   inclusive);
}
