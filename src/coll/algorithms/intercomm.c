/* Collectives on intercommunicators. Rank 0 of each group speaks for it where data is combined. */
#include "base/parameter.h"
#include "coll/algorithms/algorithms.h"

struct groups {
    struct plan *plan;
    const struct team *local, *remote;
};

static void swap_at_leaders(const struct groups *groups, struct span out, struct span in)
{
    if (groups->local->rank != 0)
        return;
    plan_receive(groups->plan, groups->remote, 0, in);
    plan_send(groups->plan, groups->remote, 0, out);
    plan_wait(groups->plan);
}

/* The group's result, at its leader. */
static struct span reduce_to_leader(const struct groups *groups, struct span input)
{
    struct span result = groups->local->rank == 0 ? plan_like(groups->plan, input) : input;
    plan_reduce_to(groups->plan, groups->local, input, result, 0);
    return result;
}

/* Room at the leader for a packed block of each member. */
static struct span leader_room(const struct groups *groups, struct span own)
{
    const struct team *local = groups->local;
    return plan_bytes(groups->plan, local->rank ? 0 : local->size * span_bytes(own));
}

static struct span gather_to_leader(const struct groups *groups, struct span own)
{
    struct span ours = leader_room(groups, own);
    plan_gather(groups->plan, groups->local, own,
                &(struct blocks){.first = span_slice(ours, 0, span_bytes(own))}, 0);
    return ours;
}

static void scatter_from_leader(const struct groups *groups, struct span own, int root)
{
    struct span ours = leader_room(groups, own);
    if (groups->local->rank == 0)
        plan_receive(groups->plan, groups->remote, root, ours);
    plan_wait(groups->plan);
    plan_scatter(groups->plan, groups->local,
                 &(struct blocks){.first = span_slice(ours, 0, span_bytes(own))}, own, 0);
}

static struct span all_blocks(const struct team *team, struct span first)
{
    return span_slice(first, 0, team->size * first.count);
}

/* Whether the blocks of a gather or scatter pass through the leader of the group that has them. */
static bool passes_leader(enum collective_kind kind, const struct team *team, struct span block)
{
    if (kind != COLL_GATHER && kind != COLL_SCATTER)
        return false;
    return gather_takes_tree(kind == COLL_GATHER ? parameters.coll_gather : parameters.coll_scatter,
                             team, span_bytes(block));
}

static void allgather(const struct groups *groups, struct span own, struct span first)
{
    struct span theirs = all_blocks(groups->remote, first);
    swap_at_leaders(groups, gather_to_leader(groups, own), theirs);
    plan_bcast(groups->plan, groups->local, theirs, 0);
}

/* Only the other group knows the sizes of this one's blocks, so its leader collects them. */
static void allgatherv(const struct groups *groups, struct span own, const struct blocks *all)
{
    struct plan *plan = groups->plan;
    int count = groups->remote->size;
    struct cuts cuts = plan_packed_cuts(plan, all, count);
    struct span packed = plan_bytes(plan, cut_at(&cuts, count));
    plan_send_block(plan, groups->remote, 0, own);
    for (int member = 0; groups->local->rank == 0 && member < count; member++) {
        plan_receive_block(plan, groups->remote, member,
                           span_pieces(packed, &cuts, member, member + 1));
        plan_pace(plan, member + 1);
    }
    plan_wait(plan);
    plan_bcast(plan, groups->local, packed, 0);
    plan_unpack_blocks(plan, packed, &cuts, all, count);
}

static void reduce_scatter(const struct groups *groups, const struct collective *call)
{
    struct plan *plan = groups->plan;
    const struct team *local = groups->local;
    struct cuts cuts;
    struct span input = plan_scattered_operand(plan, call, local->size, &cuts);
    struct span ours = reduce_to_leader(groups, input);
    struct span output = span_slice(call->receive.first, 0,
                                    span_pieces(input, &cuts, local->rank, local->rank + 1).count);
    if (local->rank != 0) {
        plan_receive_block(plan, local, 0, output);
        return;
    }
    struct span theirs = plan_like(plan, input);
    swap_at_leaders(groups, ours, theirs);
    for (int member = 1; member < local->size; member++) {
        plan_send_block(plan, local, member, span_pieces(theirs, &cuts, member, member + 1));
        plan_pace(plan, member);
    }
    plan_copy(plan, span_pieces(theirs, &cuts, 0, 1), output);
}

static void as_root(struct plan *plan, const struct team *remote, const struct collective *call)
{
    if (call->kind == COLL_BCAST)
        plan_send_block(plan, remote, 0, call->receive.first);
    else if (call->kind == COLL_REDUCE)
        plan_receive_block(plan, remote, 0, call->receive.first);
    else if (call->kind == COLL_GATHER && passes_leader(call->kind, remote, call->receive.first))
        plan_receive(plan, remote, 0, all_blocks(remote, call->receive.first));
    else if (call->kind == COLL_GATHER || call->kind == COLL_GATHERV)
        plan_collect(plan, remote, &call->receive, -1);
    else if (passes_leader(call->kind, remote, call->send.first))
        plan_send(plan, remote, 0, all_blocks(remote, call->send.first));
    else
        plan_deal(plan, remote, &call->send, -1);
}

static void as_member(const struct groups *groups, const struct collective *call)
{
    struct plan *plan = groups->plan;
    const struct team *local = groups->local, *remote = groups->remote;
    struct span send = call->send.first, receive = call->receive.first;
    switch (call->kind) {
    case COLL_BARRIER:
        plan_fan_in(plan, local);
        swap_at_leaders(groups, span_empty(), span_empty());
        plan_fan_out(plan, local, span_empty());
        break;
    case COLL_BCAST:
        if (local->rank == 0 && span_bytes(receive) > 0)
            plan_receive(plan, remote, call->root, receive);
        plan_wait(plan);
        plan_bcast(plan, local, receive, 0);
        break;
    case COLL_GATHER:
    case COLL_GATHERV:
        if (passes_leader(call->kind, local, send))
            send = gather_to_leader(groups, send); /* which is empty on the others */
        plan_send_block(plan, remote, call->root, send);
        break;
    case COLL_SCATTER:
    case COLL_SCATTERV:
        if (passes_leader(call->kind, local, receive))
            scatter_from_leader(groups, receive, call->root);
        else
            plan_receive_block(plan, remote, call->root, receive);
        break;
    case COLL_ALLGATHER:
        allgather(groups, send, receive);
        break;
    case COLL_ALLGATHERV:
        allgatherv(groups, send, &call->receive);
        break;
    case COLL_REDUCE:
        send = reduce_to_leader(groups, send);
        if (local->rank == 0)
            plan_send_block(plan, remote, call->root, send);
        break;
    case COLL_ALLREDUCE:
        swap_at_leaders(groups, reduce_to_leader(groups, send), receive);
        plan_bcast(plan, local, receive, 0);
        break;
    case COLL_REDUCE_SCATTER:
        reduce_scatter(groups, call);
        break;
    default:
        plan_exchange(plan, local, remote, &call->send, &call->receive);
    }
}

void plan_inter(struct plan *plan, const struct team *local, const struct team *remote,
                const struct collective *call)
{
    if (call->root == WEFT_ROOT)
        as_root(plan, remote, call);
    else if (call->root != WEFT_PROC_NULL)
        as_member(&(struct groups){plan, local, remote}, call);
    plan_wait(plan);
}
