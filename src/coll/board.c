#include "coll/board.h"

#include "coll/collective.h"
#include "coll/crowd.h"

bool board_is_drained(void *board)
{
    return list_is_empty(&((struct board *)board)->queue);
}

static COLD int failure_among_absent(const struct board *board, uint32_t round)
{
    for (int member = 0; member < board->size; member++)
        if (member != board->rank && board->peers[member]->error &&
            !board_has_posted(board, member, round))
            return board->peers[member]->error;
    return 0;
}

bool board_wait_is_over(void *argument)
{
    struct board_wait *wait = argument;
    const struct board *board = wait->board;
    for (; wait->next < wait->end; wait->next++) {
        if (wait->next == board->rank || board_has_posted(board, wait->next, wait->round))
            continue;
        /* The misses on the later members' lines overlap with this one. */
        for (int member = wait->next + 1; member < wait->end; member++)
            __builtin_prefetch(board_notice(board, member, wait->round));
        if (UNLIKELY(*board->refusal))
            wait->error = *board->refusal;
        else if (UNLIKELY(processes.failures > 0))
            wait->error = failure_among_absent(board, wait->round);
        return wait->error != 0;
    }
    wait->error = 0;
    return true;
}

static inline int await(struct board_wait *wait)
{
    if (!board_wait_is_over(wait))
        progress_wait(board_wait_is_over, wait);
    return wait->error;
}

int board_await_all(struct board *board, uint32_t round)
{
    struct board_wait wait = board_wait_for_all(board, round);
    if (UNLIKELY(board->cpus) && !board_wait_is_over(&wait))
        crowd_wait(&wait);
    TRY(await(&wait));
    board_note_all_posted(board, round);
    return 0;
}

int board_await_one(struct board *board, int member)
{
    return await(&(struct board_wait){board, board->round, member, member + 1, 0});
}

static const char *kind_name(int kind)
{
    static const char *const names[COLL_KINDS] = {
        [COLL_BARRIER] = "a barrier",      [COLL_BCAST] = "a broadcast",
        [COLL_ALLGATHER] = "an allgather", [COLL_ALLTOALL] = "an alltoall",
        [COLL_REDUCE] = "a reduce",        [COLL_ALLREDUCE] = "an allreduce"};
    return kind < COLL_KINDS && names[kind] ? names[kind] : "another collective";
}

int board_disagreement(const struct board *board, int member)
{
    const struct notice *own = board_notice(board, board->rank, board->round);
    const struct notice *other = board_notice(board, member, board->round);
    if (other->claim.kind != own->claim.kind)
        return fail(WEFT_ERR_NOT_SAME,
                    "rank %d is in %s, and this rank in %s; all ranks must call a communicator's "
                    "collectives in the same order",
                    member, kind_name(other->claim.kind), kind_name(own->claim.kind));
    if (other->claim.root != own->claim.root)
        return fail(WEFT_ERR_ROOT,
                    "rank %d gave the root %d, and this rank %d; all ranks must give the same",
                    member, other->claim.root, own->claim.root);
    if (other->claim.op != own->claim.op)
        return fail(WEFT_ERR_OP, "rank %d gave another op than this rank; all must give the same",
                    member);
    return fail(other->size > own->size ? WEFT_ERR_TRUNCATE : WEFT_ERR_NOT_SAME,
                "the arguments of rank %d describe %lld bytes, and this rank's %lld; in a "
                "collective, counts and types must describe the same data on both sides",
                member, (long long)other->size, (long long)own->size);
}
