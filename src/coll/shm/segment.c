#include "coll/shm/segment.h"

#include "bootstrap/bootstrap.h"
#include "coll/collective.h"
#include "coll/mismatch/digest.h"
#include "coll/mismatch/report.h"
#include "coll/shm/oversubscribed.h"
#include "diagnostics/current_call.h"

_Static_assert(COLL_KINDS <= 1 << 4 && WEFT_PREDEFINED_OP_COUNT <= 1 << 5 &&
                   BOARD_RANK_LIMIT <= 1 << 7,
               "a claim has too few bits");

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
        progress_wait(board_wait_is_over, describe_board_wait, wait);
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

static bool claims_differ(struct claim one, struct claim other)
{
    return one.kind != other.kind || one.root != other.root || one.op != other.op;
}

/* This member's call is known only while it is in it. */
static int claims_error(const struct board *board, struct claim own, int member, struct claim other,
                        bool is_past)
{
    bool is_in_call = !is_past && list_is_empty(&board->queue);
    struct dispute dispute = {{
        side_make(this_job.rank, is_in_call ? current_call.name : NULL, own.kind, own.root, own.op),
        side_make(board->peers[member]->process, NULL, other.kind, other.root, other.op),
    }};
    return dispute_error(&dispute, is_in_call ? call_site(&current_call) : NULL, is_past);
}

void board_add_to_digests(struct board *board)
{
    if (board->is_in_digests)
        return;
    board->is_in_digests = true;
    struct claim claim = board->claims.now;
    uint64_t hash =
        digest_mix((uint64_t)board->round << 16 | claim.kind << 12 | claim.op << 7 | claim.root);
    if (!list_is_empty(&board->queue))
        digests_waive();
    digest_add_sent(board->peers[(board->rank + 1) % board->size]->process, hash);
    digest_add_received(board->peers[(board->rank + board->size - 1) % board->size]->process, hash);
}

int board_audit(struct board *board)
{
    int error = board_conclude(board, 0);
    if (board->disputed_round == board->round)
        return error;
    for (int member = 0; member < board->size && !error; member++) {
        const struct notice *notice = board_notice(board, member, board->round);
        if (atomic_load_explicit(&notice->round, memory_order_acquire) == board->round &&
            claims_differ(notice->claims.now, board->claims.now))
            error = claims_error(board, board->claims.now, member, notice->claims.now, true);
    }
    return error;
}

int board_disagreement(struct board *board, int member)
{
    const struct notice *own = board_notice(board, board->rank, board->round);
    const struct notice *other = board_notice(board, member, board->round);
    bool differs_now = claims_differ(other->claims.now, own->claims.now);
    if (!differs_now && other->size == own->size) {
        if (board->disputed_round != board->round - 1)
            board->late_error =
                claims_error(board, own->claims.before, member, other->claims.before, true);
        board->disputed_round = board->round - 1;
        return 0;
    }
    board->disputed_round = board->round;
    if (differs_now)
        return claims_error(board, own->claims.now, member, other->claims.now, false);
    digests_waive();
    if (other->size >> NOTICE_FORMAT_SHIFT != own->size >> NOTICE_FORMAT_SHIFT)
        return fail(WEFT_ERR_NOT_SAME,
                    "rank %d reduces another datatype than this rank; give a reduction the same "
                    "count and datatype on all ranks",
                    member);
    int64_t bytes = notice_size(0, 1) - 1;
    return fail(other->size > own->size ? WEFT_ERR_TRUNCATE : WEFT_ERR_NOT_SAME,
                "the arguments of rank %d describe %lld bytes, and this rank's %lld; in a "
                "collective, counts and types must describe the same data on both sides",
                member, (long long)(other->size & bytes), (long long)(own->size & bytes));
}
