/* MPI_Win_fence. Where operations are active messages, a rank need not know that the others have
 * left a fence, as they store what comes early (early_frames.h). So a fence that completes nothing
 * sends nothing, and among a few ranks any other is one signal to each, behind the operations. */
#include "rma/fence.h"

#include "base/parameter.h"
#include "bootstrap/bootstrap.h"
#include "coll/coll.h"
#include "p2p/request/request.h"
#include "rma/calls.h"
#include "rma/completion.h"
#include "rma/early_frames.h"
#include "rma/protocol.h"
#include "rma/wait_reasons.h"

#include <inttypes.h>

/* The most ranks for which a signal to each costs no more than flushes and a barrier. */
enum { FEW_RANKS = 4, FEW_RANKS_ON_ONE_HOST = 8 };

static int take_fence_error(struct window *window)
{
    int error = window->fence_error;
    window->fence_error = 0;
    return error;
}

int rma_fence_with_barrier(struct window *window)
{
    int error = rma_complete_all(window, true);
    KEEP_FIRST(error, weft_barrier(window->comm));
    window->fence_to_announce = 0;
    KEEP_FIRST(error, take_fence_error(window));
    return error;
}

/* All ranks give the same answer. */
static bool has_few_ranks(const struct window *window)
{
    return window->size <= FEW_RANKS ||
           (window->size <= FEW_RANKS_ON_ONE_HOST && this_job.host_count == 1 &&
            group_is_of_this_job(window->comm->group));
}

static COLD void note_disagreement(struct window *window)
{
    window->fence_error =
        fail(WEFT_ERR_RMA_SYNC,
             "this rank gave MPI_MODE_NOPRECEDE to the window's fence number %" PRIu64
             " and rank %d did not, so data may be missing; give it on all ranks or on none",
             window->signalled_fence, window->signaller);
}

/* Among a few ranks, only a fence that waits for no signal ends before one arrives. */
void rma_fence_signalled(struct window *window, struct rma_peer *other, uint64_t fence)
{
    other->in.fences_entered = window->signalled_fence = fence;
    window->signaller = other->rank;
    if (UNLIKELY(fence <= window->fences) && !window->failure &&
        (fence == window->skipped_fence || has_few_ranks(window)))
        note_disagreement(window);
}

static bool has_entered(const struct window *window, const struct rma_peer *other)
{
    return other == &window->self || other->in.fences_entered > window->fences;
}

static bool all_operations_have_arrived(const struct window *window)
{
    LIST_FOR_EACH (link, &window->peers.all)
        if (!has_entered(window, rma_peer_at(link)))
            return false;
    return window->large_serving == 0;
}

static bool is_over(void *argument)
{
    const struct window *window = argument;
    return all_operations_have_arrived(window) || window->failure;
}

static void describe_wait(void *argument, struct wait_reason *reason)
{
    const struct window *window = argument;
    LIST_FOR_EACH (link, &window->peers.all)
        if (!has_entered(window, rma_peer_at(link)))
            rma_describe_call_wait(window, rma_peer_at(link), "MPI_Win_fence", reason);
}

static int signal_entry(struct window *window, int rank)
{
    struct rma_peer *other;
    TRY(window_find_peer(window, rank, &other));
    int error = rma_prepare_close(window, other);
    KEEP_FIRST(error, rma_signal_send_count(window, other, SIGNAL_IN_FENCE, window->fences + 1, 0));
    other->out.needs_flush = false; /* it handles all of them before it leaves the fence */
    return error;
}

static int fence_with_signals(struct window *window)
{
    int error = 0;
    for (int distance = 1; distance < window->size; distance++)
        KEEP_FIRST(error, signal_entry(window, (window->rank + distance) % window->size));
    KEEP_FIRST(error, rma_complete_all(window, false));
    if (!is_over(window))
        progress_wait(is_over, describe_wait, window);
    LIST_FOR_EACH (link, &window->peers.all)
        rma_origin_note_open(rma_peer_at(link));
    if (!all_operations_have_arrived(window))
        KEEP_FIRST(error, window->failure);
    return error;
}

/* If the ranks disagree on MPI_MODE_NOPRECEDE, one that gave it follows one that did not. */
static int signal_next_rank(struct window *window)
{
    struct rma_peer *next;
    TRY(window_find_peer(window, (window->rank + 1) % window->size, &next));
    next->out.signal_in_flight = true;
    return rma_signal_send_count(window, next, SIGNAL_IN_FENCE, window->fences + 1, 0);
}

static int fence_without_messages(struct window *window)
{
    window->skipped_fence = window->fences + 1;
    if (UNLIKELY(window->signalled_fence == window->skipped_fence))
        note_disagreement(window);
    TRY(rma_complete_all(window, false));
    if (UNLIKELY(window->fence_epoch_is_used))
        return fail(WEFT_ERR_RMA_SYNC,
                    "the fence has MPI_MODE_NOPRECEDE, but this rank has issued operations since "
                    "the last one, which may not have arrived; leave that out on all ranks");
    return 0;
}

int weft_win_fence(int assert, struct window *win)
{
    TRY(window_require_no_access_epoch(win));
    int error = 0;
    bool completes_nothing = assert &WEFT_MODE_NOPRECEDE;
    if (win->control) {
        error = rma_fence_with_barrier(win);
    } else if (completes_nothing || has_few_ranks(win)) {
        error = completes_nothing ? fence_without_messages(win) : fence_with_signals(win);
        win->fence_to_announce = win->fences + 1;
    } else {
        error = UNLIKELY(parameters.check) ? signal_next_rank(win) : 0;
        KEEP_FIRST(error, rma_fence_with_barrier(win));
    }
    win->fence_epoch_is_used = false;
    rma_fence_passed(win);
    win->fenced = !(assert &WEFT_MODE_NOSUCCEED);
    KEEP_FIRST(error, window_take_device_error(win));
    return error ? error : take_fence_error(win);
}
