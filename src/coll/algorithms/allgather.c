#include "base/parameter.h"
#include "coll/algorithms/algorithms.h"

enum { ALWAYS_LINEAR = 3, MOST_FOR_LINEAR = 32, LONG_BLOCK = 32 * KIB };

typedef void transfer_planner(struct plan *plan, const struct team *team, int member,
                              struct span data);

/* A run of pieces that passes the last one takes two messages. */
static void transfer_run(transfer_planner *transfer, struct plan *plan, const struct team *team,
                         int member, struct span data, const struct cuts *cuts, int first, int end)
{
    transfer(plan, team, member, span_pieces(data, cuts, first, MIN(end, team->size)));
    if (end > team->size)
        transfer(plan, team, member, span_pieces(data, cuts, 0, end - team->size));
}

/* Each round doubles the run of pieces that a member has, which begins with its own. */
void plan_disseminate(struct plan *plan, const struct team *team, struct span data,
                      const struct cuts *cuts, int complete)
{
    int rank = team->rank;
    for (int distance = 1; distance < team->size; distance *= 2) {
        int pieces = MIN(distance, team->size - distance);
        int above = team_wrap(team, rank + distance), below = team_wrap(team, rank - distance);
        if (below != complete)
            transfer_run(plan_send, plan, team, below, data, cuts, rank, rank + pieces);
        if (rank != complete)
            transfer_run(plan_receive, plan, team, above, data, cuts, above, above + pieces);
        plan_wait(plan);
    }
}

static void by_hosts(struct plan *plan, const struct team *team, struct span data,
                     const struct cuts *cuts)
{
    struct levels levels = levels_by_host(team, 0);
    if (levels.leads) {
        for (int rank = team->rank + 1; rank < team->rank + levels.group.size; rank++)
            plan_receive(plan, team, rank, span_pieces(data, cuts, rank, rank + 1));
        plan_wait(plan);
        struct cuts by_host = *cuts;
        by_host.merged = team->placement->leaders;
        plan_disseminate(plan, &levels.leaders, data, &by_host, -1);
    } else {
        plan_send(plan, &levels.group, 0, span_pieces(data, cuts, team->rank, team->rank + 1));
        plan_wait(plan);
    }
    plan_bcast(plan, &levels.group, data, 0);
}

static void spread(struct plan *plan, const struct team *team, struct span data,
                   const struct cuts *cuts)
{
    if (team->placement && team->placement->consecutive &&
        parameters.coll_allgather != ALLGATHER_DISSEMINATION)
        by_hosts(plan, team, data, cuts);
    else
        plan_disseminate(plan, team, data, cuts, -1);
}

struct cuts plan_packed_cuts(struct plan *plan, const struct blocks *blocks, int count)
{
    if (blocks->counts)
        return plan_cuts(plan, blocks->counts, count, blocks->first.type->size);
    return (struct cuts){.each = span_bytes(blocks->first)};
}

void plan_unpack_blocks(struct plan *plan, struct span packed, const struct cuts *cuts,
                        const struct blocks *blocks, int count)
{
    for (int index = 0; index < count; index++)
        plan_copy(plan, span_pieces(packed, cuts, index, index + 1), block_at(blocks, index));
}

static bool are_consecutive(const struct blocks *blocks, int count)
{
    for (int index = 1; blocks->counts && index < count; index++)
        if (blocks->displacements[index] !=
            blocks->displacements[index - 1] + blocks->counts[index - 1])
            return false;
    return true;
}

static int64_t total_bytes(const struct blocks *blocks, int count)
{
    if (!blocks->counts)
        return count * span_bytes(blocks->first);
    int64_t elements = 0;
    for (int index = 0; index < count; index++)
        elements += blocks->counts[index];
    return elements * blocks->first.type->size;
}

static bool takes_linear(const struct team *team, int64_t bytes)
{
    if (parameters.coll_allgather != ALGORITHM_AUTO)
        return parameters.coll_allgather == ALLGATHER_LINEAR;
    return team->size <= ALWAYS_LINEAR ||
           (!team->placement && team->size <= MOST_FOR_LINEAR && bytes / team->size >= LONG_BLOCK);
}

void plan_allgather(struct plan *plan, const struct team *team, struct span own,
                    const struct blocks *all)
{
    int rank = team->rank, size = team->size;
    if (span_is_in_place(own))
        own = block_at(all, rank);
    int64_t bytes = total_bytes(all, size);
    if (bytes == 0)
        return;
    if (takes_linear(team, bytes)) {
        /* Sending from the copy also serves a program whose buffers overlap. */
        plan_copy(plan, own, block_at(all, rank));
        plan_exchange(plan, team, team,
                      &(struct blocks){.first = block_at(all, rank), .repeated = true}, all);
    } else if (are_consecutive(all, size)) {
        struct cuts cuts = all->counts ? plan_cuts(plan, all->counts, size, 1)
                                       : (struct cuts){.each = all->first.count};
        plan_copy(plan, own, block_at(all, rank));
        spread(plan, team, span_pieces(block_at(all, 0), &cuts, 0, size), &cuts);
    } else {
        /* The messages are the same, so members need not agree on this. */
        struct cuts cuts = plan_packed_cuts(plan, all, size);
        struct span packed = plan_bytes(plan, bytes);
        plan_copy(plan, own, span_pieces(packed, &cuts, rank, rank + 1));
        spread(plan, team, packed, &cuts);
        plan_unpack_blocks(plan, packed, &cuts, all, size);
    }
}
