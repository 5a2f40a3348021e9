/* Alltoall algorithms: linear, pairwise and Bruck. */
#include "base/parameter.h"
#include "coll/algorithms/algorithms.h"

enum { SHORT_BLOCK = 256, FEWEST_FOR_BRUCK = 16 };

void plan_alltoall_linear(struct plan *plan, const struct team *team, const struct team *others,
                          const struct span_blocks *send, const struct span_blocks *receive)
{
    int rank = team->rank, steps = MAX(team->size, others->size);
    for (int step = team == others; step < steps; step++) {
        int source = (rank - step + steps) % steps, destination = (rank + step) % steps;
        if (source < others->size)
            plan_receive_block(plan, others, source, block_at(receive, source));
        if (destination < others->size)
            plan_send_block(plan, others, destination, block_at(send, destination));
        plan_throttle(plan, step + 1);
    }
    if (team == others)
        plan_copy(plan, block_at(send, rank), block_at(receive, rank));
    plan_wait(plan);
}

/* One partner at a time, so that exchanging in place needs room for only one block. */
static void alltoall_pairwise(struct plan *plan, const struct team *team,
                              const struct span_blocks *send, const struct span_blocks *receive)
{
    bool in_place = send == receive;
    int64_t longest = 0;
    for (int member = 0; in_place && member < team->size; member++)
        longest = MAX(longest, span_bytes(block_at(send, member)));
    struct span scratch = plan_scratch_bytes(plan, longest);

    plan_copy(plan, block_at(send, team->rank), block_at(receive, team->rank));
    for (int step = 0; step < team->size; step++) {
        int partner = team_wrap(team, step - team->rank);
        if (partner == team->rank)
            continue;
        struct span outgoing = block_at(send, partner);
        if (in_place) {
            plan_copy(plan, outgoing, span_slice(scratch, 0, span_bytes(outgoing)));
            outgoing = span_slice(scratch, 0, span_bytes(outgoing));
        }
        plan_receive_block(plan, team, partner, block_at(receive, partner));
        plan_send_block(plan, team, partner, outgoing);
        plan_wait(plan);
    }
}

/* Sends every second run of `run` bytes, and receives others in their place. */
static void bruck_round(struct plan *plan, const struct team *team, int distance,
                        struct span rotated, struct span out, struct span in)
{
    int64_t run = rotated.count / team->size * distance;
    int64_t whole_runs = rotated.count / (2 * run), rest = MAX(rotated.count % (2 * run) - run, 0);
    struct span first = span_slice(rotated, run, run),
                last = span_slice(rotated, rotated.count - rest, rest);
    int64_t size = whole_runs * run + rest;

    plan_strided_copy(plan, first, out, (struct strided_copy){whole_runs, 2 * run, run});
    plan_copy(plan, last, span_slice(out, size - rest, rest));
    plan_send(plan, team, team_wrap(team, team->rank + distance), span_slice(out, 0, size));
    plan_receive(plan, team, team_wrap(team, team->rank - distance), span_slice(in, 0, size));
    plan_wait(plan);
    plan_strided_copy(plan, span_slice(in, 0, run), first,
                      (struct strided_copy){whole_runs, run, 2 * run});
    plan_copy(plan, span_slice(in, size - rest, rest), last);
}

/* Bruck's algorithm. Block i of `rotated` has i members to pass, and makes one hop for each bit of
 * i.
 */
static void alltoall_bruck(struct plan *plan, const struct team *team, struct span send,
                           struct span receive)
{
    int size = team->size, rank = team->rank;
    int64_t block = span_bytes(receive);
    struct span rotated = plan_scratch_bytes(plan, size * block),
                both = plan_scratch_bytes(plan, size * block);
    struct span out = both, in = span_slice(both, size / 2 * block, size / 2 * block);

    plan_copy(plan, span_slice(send, rank * send.count, (size - rank) * send.count),
              span_slice(rotated, 0, (size - rank) * block));
    plan_copy(plan, span_slice(send, 0, rank * send.count),
              span_slice(rotated, (size - rank) * block, rank * block));
    for (int distance = 1; distance < size; distance *= 2)
        bruck_round(plan, team, distance, rotated, out, in);

    /* Now block i is from the member i below this one. */
    plan_strided_copy(plan, span_slice(rotated, rank * block, block), both,
                      (struct strided_copy){rank + 1, -block, block});
    plan_strided_copy(plan, span_slice(rotated, (size - 1) * block, block),
                      span_slice(both, (rank + 1) * block, block),
                      (struct strided_copy){size - rank - 1, -block, block});
    plan_copy(plan, both, span_slice(receive, 0, size * receive.count));
}

static bool selects_bruck(const struct team *team, const struct span_blocks *receive)
{
    if (receive->counts || span_bytes(receive->first) == 0)
        return false;
    if (parameters.coll_alltoall != ALGORITHM_AUTO)
        return parameters.coll_alltoall == ALLTOALL_BRUCK;
    return team->size >= FEWEST_FOR_BRUCK && span_bytes(receive->first) <= SHORT_BLOCK;
}

void plan_alltoall(struct plan *plan, const struct team *team, const struct span_blocks *send,
                   const struct span_blocks *receive)
{
    if (span_is_in_place(send->first))
        send = receive;
    if (selects_bruck(team, receive))
        alltoall_bruck(plan, team, send->first, receive->first);
    else if (send == receive || parameters.coll_alltoall == ALLTOALL_PAIRWISE)
        alltoall_pairwise(plan, team, send, receive);
    else
        plan_alltoall_linear(plan, team, team, send, receive);
}
