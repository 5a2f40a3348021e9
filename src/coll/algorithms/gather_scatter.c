/* Gather and scatter algorithms, which mirror each other: linear, and binomial tree. Only the
 * root knows the sizes of unequal blocks, so the v forms are always linear. */
#include "base/parameter.h"
#include "coll/algorithms/algorithms.h"

enum { LONG_BLOCK = 2 * KIB, FEWEST_FOR_TREE = 17 };

void plan_gather_linear(struct plan *plan, const struct team *team, const struct span_blocks *all,
                        int except)
{
    for (int member = 0; member < team->size; member++) {
        if (member != except)
            plan_receive_block(plan, team, member, block_at(all, member));
        plan_throttle(plan, member + 1);
    }
    plan_wait(plan);
}

void plan_scatter_linear(struct plan *plan, const struct team *team, const struct span_blocks *all,
                         int except)
{
    for (int member = 0; member < team->size; member++) {
        if (member != except)
            plan_send_block(plan, team, member, block_at(all, member));
        plan_throttle(plan, member + 1);
    }
    plan_wait(plan);
}

void plan_gatherv(struct plan *plan, const struct team *team, struct span own,
                  const struct span_blocks *all, int root)
{
    if (team->rank != root) {
        plan_send_block(plan, team, root, own);
        plan_wait(plan);
        return;
    }
    if (!span_is_in_place(own))
        plan_copy(plan, own, block_at(all, root));
    plan_gather_linear(plan, team, all, root);
}

void plan_scatterv(struct plan *plan, const struct team *team, const struct span_blocks *all,
                   struct span own, int root)
{
    if (team->rank != root) {
        plan_receive_block(plan, team, root, own);
        plan_wait(plan);
        return;
    }
    plan_scatter_linear(plan, team, all, root);
    if (!span_is_in_place(own))
        plan_copy(plan, block_at(all, root), own);
}

/* The packed blocks of a member's subtree in the binomial tree, its own first. */
struct packed_subtree {
    struct team team;
    struct span packed;
    int64_t block_size;
};

static struct packed_subtree subtree_create(struct plan *plan, const struct team *team, int root,
                                            int64_t block_size)
{
    struct packed_subtree subtree = {.team = team_rooted_at(team, root), .block_size = block_size};
    subtree.packed =
        plan_scratch_bytes(plan, binomial_size(&subtree.team, subtree.team.rank) * block_size);
    return subtree;
}

static struct span subtree_blocks(const struct packed_subtree *subtree, int first, int count)
{
    return span_slice(subtree->packed, first * subtree->block_size, count * subtree->block_size);
}

static struct span child_blocks(const struct packed_subtree *subtree, int distance)
{
    const struct team *team = &subtree->team;
    return subtree_blocks(subtree, distance, binomial_size(team, team->rank + distance));
}

static struct span run_of_blocks(const struct span_blocks *all, int first, int count)
{
    return span_slice(all->first, first * all->first.count, count * all->first.count);
}

static void gather_tree(struct plan *plan, const struct packed_subtree *subtree, struct span own,
                        const struct span_blocks *all, int root)
{
    const struct team *team = &subtree->team;
    for (int distance = binomial_last_child(team); distance > 0; distance /= 2)
        plan_receive(plan, team, team->rank + distance, child_blocks(subtree, distance));
    if (!span_is_in_place(own))
        plan_copy(plan, own, team->rank > 0 ? subtree_blocks(subtree, 0, 1) : block_at(all, root));
    plan_wait(plan);
    if (team->rank > 0) {
        plan_send(plan, team, binomial_parent(team), subtree->packed);
        plan_wait(plan);
        return;
    }
    int after = team->size - root - 1;
    plan_copy(plan, subtree_blocks(subtree, 1, after), run_of_blocks(all, root + 1, after));
    plan_copy(plan, subtree_blocks(subtree, 1 + after, root), run_of_blocks(all, 0, root));
}

static void scatter_tree(struct plan *plan, const struct packed_subtree *subtree,
                         const struct span_blocks *all, struct span own, int root)
{
    const struct team *team = &subtree->team;
    if (team->rank > 0) {
        plan_receive(plan, team, binomial_parent(team), subtree->packed);
        plan_wait(plan);
    } else {
        int after = team->size - root - 1;
        plan_copy(plan, run_of_blocks(all, root + 1, after), subtree_blocks(subtree, 1, after));
        plan_copy(plan, run_of_blocks(all, 0, root), subtree_blocks(subtree, 1 + after, root));
    }
    for (int distance = binomial_last_child(team); distance > 0; distance /= 2)
        plan_send(plan, team, team->rank + distance, child_blocks(subtree, distance));
    if (!span_is_in_place(own))
        plan_copy(plan, team->rank > 0 ? subtree_blocks(subtree, 0, 1) : block_at(all, root), own);
    plan_wait(plan);
}

bool gather_selects_tree(int64_t forced, const struct team *team, int64_t block_size)
{
    if (block_size == 0)
        return false;
    if (forced != ALGORITHM_AUTO)
        return forced == GATHER_TREE;
    return team->size >= FEWEST_FOR_TREE && block_size < LONG_BLOCK;
}

void plan_gather(struct plan *plan, const struct team *team, struct span own,
                 const struct span_blocks *all, int root)
{
    int64_t block_size = span_bytes(team->rank == root ? all->first : own);
    if (gather_selects_tree(parameters.coll_gather, team, block_size)) {
        struct packed_subtree subtree = subtree_create(plan, team, root, block_size);
        gather_tree(plan, &subtree, own, all, root);
    } else {
        plan_gatherv(plan, team, own, all, root);
    }
}

void plan_scatter(struct plan *plan, const struct team *team, const struct span_blocks *all,
                  struct span own, int root)
{
    int64_t block_size = span_bytes(team->rank == root ? all->first : own);
    if (gather_selects_tree(parameters.coll_scatter, team, block_size)) {
        struct packed_subtree subtree = subtree_create(plan, team, root, block_size);
        scatter_tree(plan, &subtree, all, own, root);
    } else {
        plan_scatterv(plan, team, all, own, root);
    }
}
