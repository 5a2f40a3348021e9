/* Alltoalls, and the exchanges with neighbours in a topology. */
#include "base/parameter.h"
#include "coll/algorithms/algorithms.h"
#include "objects/topology.h"

enum { SHORT_BLOCK = 256, FEWEST_FOR_BRUCK = 16 };

void plan_exchange(struct plan *plan, const struct team *team, const struct team *others,
                   const struct blocks *send, const struct blocks *receive)
{
    int rank = team->rank, turns = MAX(team->size, others->size);
    for (int turn = team == others; turn < turns; turn++) {
        int source = (rank - turn + turns) % turns, destination = (rank + turn) % turns;
        if (source < others->size)
            plan_receive_block(plan, others, source, block_at(receive, source));
        if (destination < others->size)
            plan_send_block(plan, others, destination, block_at(send, destination));
        plan_pace(plan, turn + 1);
    }
    if (team == others)
        plan_copy(plan, block_at(send, rank), block_at(receive, rank));
    plan_wait(plan);
}

/* One partner at a time, so that exchanging in place needs room for only one block. */
static void pairwise(struct plan *plan, const struct team *team, const struct blocks *send,
                     const struct blocks *receive)
{
    bool in_place = send == receive;
    int64_t longest = 0;
    for (int member = 0; in_place && member < team->size; member++)
        longest = MAX(longest, span_bytes(block_at(send, member)));
    struct span room = plan_bytes(plan, longest);

    plan_copy(plan, block_at(send, team->rank), block_at(receive, team->rank));
    for (int turn = 0; turn < team->size; turn++) {
        int partner = team_wrap(team, turn - team->rank);
        if (partner == team->rank)
            continue;
        struct span leaving = block_at(send, partner);
        if (in_place) {
            plan_copy(plan, leaving, span_slice(room, 0, span_bytes(leaving)));
            leaving = span_slice(room, 0, span_bytes(leaving));
        }
        plan_receive_block(plan, team, partner, block_at(receive, partner));
        plan_send_block(plan, team, partner, leaving);
        plan_wait(plan);
    }
}

/* Every other run of `run` bytes leaves, from the second on, and others arrive in their place. */
static void bruck_round(struct plan *plan, const struct team *team, int distance, struct span held,
                        struct span out, struct span in)
{
    int64_t run = held.count / team->size * distance;
    int64_t whole_runs = held.count / (2 * run), rest = MAX(held.count % (2 * run) - run, 0);
    struct span first = span_slice(held, run, run),
                last = span_slice(held, held.count - rest, rest);
    int64_t size = whole_runs * run + rest;

    plan_shuffle(plan, first, out, (struct shuffle){whole_runs, 2 * run, run});
    plan_copy(plan, last, span_slice(out, size - rest, rest));
    plan_send(plan, team, team_wrap(team, team->rank + distance), span_slice(out, 0, size));
    plan_receive(plan, team, team_wrap(team, team->rank - distance), span_slice(in, 0, size));
    plan_wait(plan);
    plan_shuffle(plan, span_slice(in, 0, run), first, (struct shuffle){whole_runs, run, 2 * run});
    plan_copy(plan, span_slice(in, size - rest, rest), last);
}

/* Bruck's algorithm. Block i of `held` has i members to pass, and makes one hop for each bit of i.
 */
static void bruck(struct plan *plan, const struct team *team, struct span send, struct span receive)
{
    int size = team->size, rank = team->rank;
    int64_t block = span_bytes(receive);
    struct span held = plan_bytes(plan, size * block), both = plan_bytes(plan, size * block);
    struct span out = both, in = span_slice(both, size / 2 * block, size / 2 * block);

    plan_copy(plan, span_slice(send, rank * send.count, (size - rank) * send.count),
              span_slice(held, 0, (size - rank) * block));
    plan_copy(plan, span_slice(send, 0, rank * send.count),
              span_slice(held, (size - rank) * block, rank * block));
    for (int distance = 1; distance < size; distance *= 2)
        bruck_round(plan, team, distance, held, out, in);

    /* Now block i is from the member i below this one. */
    plan_shuffle(plan, span_slice(held, rank * block, block), both,
                 (struct shuffle){rank + 1, -block, block});
    plan_shuffle(plan, span_slice(held, (size - 1) * block, block),
                 span_slice(both, (rank + 1) * block, block),
                 (struct shuffle){size - rank - 1, -block, block});
    plan_copy(plan, both, span_slice(receive, 0, size * receive.count));
}

static bool takes_bruck(const struct team *team, const struct blocks *receive)
{
    if (receive->counts || span_bytes(receive->first) == 0)
        return false;
    if (parameters.coll_alltoall != ALGORITHM_AUTO)
        return parameters.coll_alltoall == ALLTOALL_BRUCK;
    return team->size >= FEWEST_FOR_BRUCK && span_bytes(receive->first) <= SHORT_BLOCK;
}

void plan_alltoall(struct plan *plan, const struct team *team, const struct blocks *send,
                   const struct blocks *receive)
{
    if (span_is_in_place(send->first))
        send = receive;
    if (takes_bruck(team, receive))
        bruck(plan, team, send->first, receive->first);
    else if (send == receive || parameters.coll_alltoall == ALLTOALL_PAIRWISE)
        pairwise(plan, team, send, receive);
    else
        plan_exchange(plan, team, team, send, receive);
}

void plan_neighbors(struct plan *plan, const struct topology *topology,
                    const struct collective *call)
{
    struct team sources = {.size = topology->source_count, .ranks = topology->sources};
    struct team destinations = {.size = topology->destination_count,
                                .ranks = topology->destinations};
    for (int turn = 0; turn < sources.size; turn++) {
        /* Both neighbours in a dimension may be one rank. What it sends first, which is downwards,
         * arrives from above. */
        int index = topology->kind == WEFT_CART ? turn ^ 1 : turn;
        if (sources.ranks[index] != WEFT_PROC_NULL)
            plan_receive_block(plan, &sources, index, block_at(&call->receive, index));
    }
    for (int index = 0; index < destinations.size; index++)
        if (destinations.ranks[index] != WEFT_PROC_NULL)
            plan_send_block(plan, &destinations, index, block_at(&call->send, index));
    plan_wait(plan);
}
