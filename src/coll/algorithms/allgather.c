/* Allgather algorithms: linear, dissemination (Bruck), and two levels by host. */
#include "base/parameter.h"
#include "coll/algorithms/algorithms.h"

enum { ALWAYS_LINEAR = 3, MOST_FOR_LINEAR = 32, LONG_BLOCK = 32 * KIB };

typedef void transfer_planner(struct plan *plan, const struct team *team, int member,
                              struct span data);

/* A run of pieces that passes the last one takes two messages. */
static void transfer_run(transfer_planner *transfer, struct plan *plan, const struct team *team,
                         int member, struct span data, const struct span_partition *partition,
                         int first, int end)
{
    transfer(plan, team, member, span_pieces(data, partition, first, MIN(end, team->size)));
    if (end > team->size)
        transfer(plan, team, member, span_pieces(data, partition, 0, end - team->size));
}

/* Each round doubles the run of pieces that a member has, which begins with its own. */
void plan_allgather_dissemination(struct plan *plan, const struct team *team, struct span data,
                                  const struct span_partition *partition, int complete)
{
    int rank = team->rank;
    for (int distance = 1; distance < team->size; distance *= 2) {
        int pieces = MIN(distance, team->size - distance);
        int above = team_wrap(team, rank + distance), below = team_wrap(team, rank - distance);
        if (below != complete)
            transfer_run(plan_send, plan, team, below, data, partition, rank, rank + pieces);
        if (rank != complete)
            transfer_run(plan_receive, plan, team, above, data, partition, above, above + pieces);
        plan_wait(plan);
    }
}

static void allgather_hosts(struct plan *plan, const struct team *team, struct span data,
                            const struct span_partition *partition)
{
    struct team_hierarchy hierarchy = hierarchy_by_host(team, 0);
    if (hierarchy.is_leader) {
        for (int rank = team->rank + 1; rank < team->rank + hierarchy.group.size; rank++)
            plan_receive(plan, team, rank, span_pieces(data, partition, rank, rank + 1));
        plan_wait(plan);
        struct span_partition by_host = *partition;
        by_host.merged = team->host_map->leaders;
        plan_allgather_dissemination(plan, &hierarchy.leaders, data, &by_host, -1);
    } else {
        plan_send(plan, &hierarchy.group, 0,
                  span_pieces(data, partition, team->rank, team->rank + 1));
        plan_wait(plan);
    }
    plan_bcast(plan, &hierarchy.group, data, 0);
}

static void allgather_pieces(struct plan *plan, const struct team *team, struct span data,
                             const struct span_partition *partition)
{
    if (team->host_map && team->host_map->consecutive &&
        parameters.coll_allgather != ALLGATHER_DISSEMINATION)
        allgather_hosts(plan, team, data, partition);
    else
        plan_allgather_dissemination(plan, team, data, partition, -1);
}

struct span_partition plan_packed_partition(struct plan *plan, const struct span_blocks *blocks,
                                            int count)
{
    if (blocks->counts)
        return plan_partition(plan, blocks->counts, count, blocks->first.type->size);
    return (struct span_partition){.each = span_bytes(blocks->first)};
}

void plan_unpack_blocks(struct plan *plan, struct span packed,
                        const struct span_partition *partition, const struct span_blocks *blocks,
                        int count)
{
    for (int index = 0; index < count; index++)
        plan_copy(plan, span_pieces(packed, partition, index, index + 1), block_at(blocks, index));
}

static bool are_consecutive(const struct span_blocks *blocks, int count)
{
    for (int index = 1; blocks->counts && index < count; index++)
        if (blocks->displacements[index] !=
            blocks->displacements[index - 1] + blocks->counts[index - 1])
            return false;
    return true;
}

static int64_t total_bytes(const struct span_blocks *blocks, int count)
{
    if (!blocks->counts)
        return count * span_bytes(blocks->first);
    int64_t elements = 0;
    for (int index = 0; index < count; index++)
        elements += blocks->counts[index];
    return elements * blocks->first.type->size;
}

static bool selects_linear(const struct team *team, int64_t bytes)
{
    if (parameters.coll_allgather != ALGORITHM_AUTO)
        return parameters.coll_allgather == ALLGATHER_LINEAR;
    return team->size <= ALWAYS_LINEAR ||
           (!team->host_map && team->size <= MOST_FOR_LINEAR && bytes / team->size >= LONG_BLOCK);
}

void plan_allgather(struct plan *plan, const struct team *team, struct span own,
                    const struct span_blocks *all)
{
    int rank = team->rank, size = team->size;
    if (span_is_in_place(own))
        own = block_at(all, rank);
    int64_t bytes = total_bytes(all, size);
    if (bytes == 0)
        return;
    if (selects_linear(team, bytes)) {
        /* Sending from the copy also serves a program whose buffers overlap. */
        plan_copy(plan, own, block_at(all, rank));
        plan_alltoall_linear(plan, team, team,
                             &(struct span_blocks){.first = block_at(all, rank), .repeated = true},
                             all);
    } else if (are_consecutive(all, size)) {
        struct span_partition partition = all->counts
                                              ? plan_partition(plan, all->counts, size, 1)
                                              : (struct span_partition){.each = all->first.count};
        plan_copy(plan, own, block_at(all, rank));
        allgather_pieces(plan, team, span_pieces(block_at(all, 0), &partition, 0, size),
                         &partition);
    } else {
        /* The messages are the same, so members need not agree on this. */
        struct span_partition partition = plan_packed_partition(plan, all, size);
        struct span packed = plan_scratch_bytes(plan, bytes);
        plan_copy(plan, own, span_pieces(packed, &partition, rank, rank + 1));
        allgather_pieces(plan, team, packed, &partition);
        plan_unpack_blocks(plan, packed, &partition, all, size);
    }
}
