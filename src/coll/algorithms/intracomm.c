/* Collectives on intracommunicators. */
#include "coll/algorithms/algorithms.h"

struct span plan_scattered_operand(struct plan *plan, const struct collective *call, int members,
                                   struct cuts *cuts)
{
    const struct blocks *receive = &call->receive;
    *cuts = receive->counts ? plan_cuts(plan, receive->counts, members, 1)
                            : (struct cuts){.each = receive->first.count};
    return span_pieces(collective_operand(call), cuts, 0, members);
}

static void reduce_scatter(struct plan *plan, const struct team *team,
                           const struct collective *call)
{
    struct cuts cuts;
    struct span input = plan_scattered_operand(plan, call, team->size, &cuts);
    int64_t count = span_pieces(input, &cuts, team->rank, team->rank + 1).count;
    plan_reduce_scatter(plan, team, input, &cuts, span_slice(call->receive.first, 0, count));
}

void plan_intra(struct plan *plan, const struct team *team, const struct collective *call)
{
    const struct blocks *send = &call->send, *receive = &call->receive;
    switch (call->kind) {
    case COLL_BARRIER:
        plan_barrier(plan, team);
        break;
    case COLL_BCAST:
        plan_bcast(plan, team, receive->first, call->root);
        break;
    case COLL_GATHER:
        plan_gather(plan, team, send->first, receive, call->root);
        break;
    case COLL_GATHERV:
        plan_gatherv(plan, team, send->first, receive, call->root);
        break;
    case COLL_SCATTER:
        plan_scatter(plan, team, send, receive->first, call->root);
        break;
    case COLL_SCATTERV:
        plan_scatterv(plan, team, send, receive->first, call->root);
        break;
    case COLL_ALLGATHER:
    case COLL_ALLGATHERV:
        plan_allgather(plan, team, send->first, receive);
        break;
    case COLL_ALLTOALL:
    case COLL_ALLTOALLV:
        plan_alltoall(plan, team, send, receive);
        break;
    case COLL_REDUCE:
        plan_reduce_to(plan, team, collective_operand(call), receive->first, call->root);
        break;
    case COLL_ALLREDUCE:
        plan_allreduce(plan, team, collective_operand(call), receive->first);
        break;
    case COLL_REDUCE_SCATTER:
        reduce_scatter(plan, team, call);
        break;
    default:
        plan_scan(plan, team, collective_operand(call), receive->first, call->kind == COLL_SCAN);
    }
}
