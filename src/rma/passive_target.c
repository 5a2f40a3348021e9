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

void window_join_lock_all(struct window *window, struct rma_peer *target)
{
    assert(window->locked_all && target->epoch == EPOCH_NONE);
    target->epoch = window->first_epoch;
    list_append(&window->epoch_targets, &target->epoch_link);
}

static int lock_now(struct window *window, int rank)
{
    struct rma_peer *target;
    TRY(window_find_peer(window, rank, &target));
    if (target->epoch == EPOCH_NONE)
        window_join_lock_all(window, target);
    return rma_lock_wait(window, target);
}

/* Memory that the program can load from is locked at once, and the rest on first use. */
int weft_win_lock_all(int assert, struct window *win)
{
    TRY(window_require_no_access_epoch(win));
    win->fenced = false;
    win->locked_all = true;
    win->first_epoch = EPOCH_LOCK_UNCHECKED;
    if (assert & WEFT_MODE_NOCHECK)
        return 0;
    if (win->control && rma_whole_lock_try(win))
        return win->failure;
    win->first_epoch = EPOCH_LOCK_POSTPONED;
    if (!win->control)
        return lock_now(win, win->rank);
    for (int rank = 0; rank < win->size; rank++)
        TRY(lock_now(win, rank));
    return 0;
}

/* Active messages are applied in order, so only large transfers must finish before the unlock is
 * sent. */
static int release(struct window *window, struct rma_peer *target)
{
    int error = 0;
    if (!list_is_empty(&target->out.large_transfers))
        error = rma_complete(window, target, false);
    if (target->epoch == EPOCH_LOCK_HELD)
        KEEP_FIRST(error, rma_lock_release(window, target));
    target->epoch = EPOCH_NONE;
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
    atomic_thread_fence(memory_order_seq_cst);
    int error = release(win, target);
    KEEP_FIRST(error, rma_complete(win, target, true));
    poll_occasionally(win);
    return error;
}

int weft_win_unlock_all(struct window *win)
{
    if (!win->locked_all)
        return fail(WEFT_ERR_RMA_SYNC, "the window is not locked; call MPI_Win_lock_all first");
    win->locked_all = false;
    int error = 0;
    atomic_thread_fence(memory_order_seq_cst);
    if (win->holds_whole_lock)
        error = rma_whole_lock_release(win);
    while (!list_is_empty(&win->epoch_targets))
        KEEP_FIRST(error, release(win, epoch_target_at(list_pop(&win->epoch_targets))));
    KEEP_FIRST(error, rma_complete_all(win, true));
    poll_occasionally(win);
    return error;
}

/* With no target, flushes all. */
static ALWAYS_INLINE int flush(struct window *window, struct rma_peer *target, bool remotely)
{
    int error;
    if (window->control) {
        fence_stores(window);
        error = window->failure;
    } else {
        error =
            target ? rma_complete(window, target, remotely) : rma_complete_all(window, remotely);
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
    if (UNLIKELY(target->epoch == EPOCH_NONE || target->epoch == EPOCH_STARTED) &&
        !window->locked_all)
        return refuse_unlocked(rank);
    return flush(window, target, remotely);
}

static int flush_all(struct window *window, bool remotely)
{
    if (!window->locked_all && window->locks == 0)
        return fail(WEFT_ERR_RMA_SYNC,
                    "this rank holds no lock on the window; call MPI_Win_lock or "
                    "MPI_Win_lock_all first");
    return flush(window, NULL, remotely);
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
