/* Passive target synchronization: lock, unlock, flush and sync. */
#include "bootstrap/bootstrap.h"
#include "p2p/request/request.h"
#include "rma/calls.h"
#include "rma/completion.h"
#include "rma/lock.h"

enum { FLUSHES_PER_POLL = 256, OVERSUBSCRIBED_FLUSHES_PER_POLL = 4 };

/* A program may loop on calls that have nothing to wait for, until another rank stores a value.
 * That rank may need this one's progress, or its CPU. */
static ALWAYS_INLINE void poll_occasionally(struct window *window)
{
    unsigned interval =
        this_job.oversubscribed ? OVERSUBSCRIBED_FLUSHES_PER_POLL : FLUSHES_PER_POLL;
    if (UNLIKELY(++window->idle_flushes >= interval)) {
        window->idle_flushes = 0;
        window_poll();
    }
}

static struct rma_target_set only(int rank)
{
    return (struct rma_target_set){.first = rank, .count = 1};
}

static int acquire(struct window *window, struct rma_peer *target, bool exclusive)
{
    TRY(rma_lock_request(window, target, exclusive));
    return rma_lock_wait(window, target);
}

int weft_win_lock(int lock_type, int rank, int assert, struct window *win)
{
    struct rma_peer *target;
    if (rank == WEFT_PROC_NULL)
        return 0;
    TRY(window_find_peer(win, rank, &target));
    if (win->started || win->locked_all)
        return window_require_no_access_epoch(win);
    if (target->epoch != EPOCH_NONE)
        return fail(WEFT_ERR_RMA_SYNC, "this rank has locked rank %d already; unlock it first",
                    rank);
    win->fenced = false;
    win->locks++;
    target->epoch = EPOCH_LOCK_UNCHECKED;
    return assert &WEFT_MODE_NOCHECK ? 0 : acquire(win, target, lock_type == WEFT_LOCK_EXCLUSIVE);
}

/* Memory that the program can load from is locked at once, and the rest on first use. */
int weft_win_lock_all(int assert, struct window *win)
{
    TRY(window_require_no_access_epoch(win));
    win->fenced = false;
    win->locked_all = true;
    bool checked = !(assert &WEFT_MODE_NOCHECK);
    for (int rank = 0; rank < win->size; rank++)
        win->peers[rank].epoch = checked ? EPOCH_LOCK_POSTPONED : EPOCH_LOCK_UNCHECKED;
    for (int rank = 0; rank < win->size && checked; rank++)
        if (win->peers[rank].reachable)
            TRY(rma_lock_wait(win, &win->peers[rank]));
    return 0;
}

/* Active messages are applied in order, so only large transfers must finish before the unlock is
 * sent. */
static int unlock(struct window *window, struct rma_target_set targets)
{
    int error = 0;
    atomic_thread_fence(memory_order_seq_cst);
    for (int i = 0; i < targets.count; i++) {
        struct rma_peer *target = target_at(window, targets, i);
        if (!list_is_empty(&target->out.large_transfers))
            KEEP_FIRST(error, rma_complete_locally(window, only(target->rank)));
        if (target->epoch == EPOCH_LOCK_HELD)
            KEEP_FIRST(error, rma_lock_release(window, target));
        target->epoch = EPOCH_NONE;
    }
    KEEP_FIRST(error, rma_complete_remotely(window, targets));
    poll_occasionally(window);
    return error;
}

static COLD int refuse_unlocked(int rank)
{
    return fail(WEFT_ERR_RMA_SYNC, "this rank holds no lock on rank %d; call MPI_Win_lock first",
                rank);
}

int weft_win_unlock(int rank, struct window *win)
{
    struct rma_peer *target;
    if (rank == WEFT_PROC_NULL)
        return 0;
    TRY(window_find_peer(win, rank, &target));
    if (win->locked_all)
        return fail(WEFT_ERR_RMA_SYNC,
                    "the epoch is from MPI_Win_lock_all; call MPI_Win_unlock_all");
    if (win->locks == 0 || target->epoch == EPOCH_NONE)
        return refuse_unlocked(rank);
    win->locks--;
    return unlock(win, only(rank));
}

int weft_win_unlock_all(struct window *win)
{
    if (!win->locked_all)
        return fail(WEFT_ERR_RMA_SYNC, "the window is not locked; call MPI_Win_lock_all first");
    win->locked_all = false;
    return unlock(win, all_targets(win));
}

static ALWAYS_INLINE int flush(struct window *window, struct rma_target_set targets, bool remotely)
{
    int error;
    if (window->control) {
        fence_stores(window);
        error = window->failure;
    } else {
        error = remotely ? rma_complete_remotely(window, targets)
                         : rma_complete_locally(window, targets);
    }
    poll_occasionally(window);
    return error;
}

static ALWAYS_INLINE int flush_one(struct window *window, int rank, bool remotely)
{
    struct rma_peer *target;
    if (UNLIKELY(rank == WEFT_PROC_NULL))
        return 0;
    TRY(window_find_peer(window, rank, &target));
    if (UNLIKELY(target->epoch == EPOCH_NONE || target->epoch == EPOCH_STARTED))
        return refuse_unlocked(rank);
    return flush(window, only(rank), remotely);
}

static int flush_all(struct window *window, bool remotely)
{
    if (!window->locked_all && window->locks == 0)
        return fail(WEFT_ERR_RMA_SYNC,
                    "this rank holds no lock on the window; call MPI_Win_lock or "
                    "MPI_Win_lock_all first");
    return flush(window, all_targets(window), remotely);
}

int weft_win_flush(int rank, struct window *win)
{
    return flush_one(win, rank, true);
}

int weft_win_flush_local(int rank, struct window *win)
{
    return flush_one(win, rank, false);
}

int weft_win_flush_all(struct window *win)
{
    return flush_all(win, true);
}

int weft_win_flush_local_all(struct window *win)
{
    return flush_all(win, false);
}

int weft_win_sync(struct window *win)
{
    if (win->control)
        poll_occasionally(win);
    else
        window_poll();
    atomic_thread_fence(memory_order_seq_cst);
    return window_broken_error(win);
}
