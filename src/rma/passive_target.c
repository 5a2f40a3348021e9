/* Passive target synchronization: lock, unlock, flush and sync. */
#include "bootstrap/bootstrap.h"
#include "p2p/request/request.h"
#include "rma/calls.h"
#include "rma/completion.h"
#include "rma/lock.h"
#include "rma/rdma_queue.h"
#include "rma/window_table.h"

enum { FLUSHES_PER_POLL = 256, OVERSUBSCRIBED_FLUSHES_PER_POLL = 4 };

static NOINLINE void poll_now(struct window *window)
{
    bool is_working =
        this_job.oversubscribed && window->idle_flushes < OVERSUBSCRIBED_FLUSHES_PER_POLL;
    window->flushes = window->idle_flushes = 0;
    if (is_working)
        progress_poll(true);
    else
        window_poll();
}

/* A program may loop on calls that have nothing to wait for, until another rank stores a value.
 * That rank may need this one's progress, or its CPU. A program that moves data keeps the CPU. */
static ALWAYS_INLINE void poll_occasionally(struct window *window)
{
    if (UNLIKELY(
            ++window->flushes >= FLUSHES_PER_POLL ||
            (this_job.oversubscribed && ++window->idle_flushes >= OVERSUBSCRIBED_FLUSHES_PER_POLL)))
        poll_now(window);
}

/* The lock that this thread asked for last without waiting. */
static THREAD_LOCAL struct {
    bool exists;
    uint32_t window_number;
    int rank;
} latest_request;

bool rma_lock_is_left_to_other_thread(const struct window *window, const struct rma_peer *target)
{
    return target->epoch == EPOCH_LOCK_REQUESTED && target->out.early_bytes == 0 &&
           !(latest_request.exists && latest_request.window_number == window->number &&
             latest_request.rank == target->rank);
}

static void await_latest_request_on(struct window *window)
{
    struct rma_peer *target = window ? window_known_peer(window, latest_request.rank) : NULL;
    if (target && target->out.awaited == AWAITS_LOCK)
        (void)rma_lock_wait(window, target); /* its unlock reports a failure */
}

static NOINLINE void await_request_on_other_window(void)
{
    vcis_pin(ALL_VCIS);
    vci_widen(ALL_VCIS);
    await_latest_request_on(window_table_find(latest_request.window_number));
    vcis_unpin(ALL_VCIS);
}

/* A program avoids deadlock by taking its locks in a fixed order, so they are granted in that. */
static void await_latest_request(struct window *next)
{
    if (LIKELY(!latest_request.exists))
        return;
    latest_request.exists = false;
    if (latest_request.window_number == next->number)
        await_latest_request_on(next);
    else
        await_request_on_other_window();
}

/* Only a lock on memory that the program can load from has to be held on return. A fault-tolerant
 * program learns here that the holder has died. */
static int acquire(struct window *window, struct rma_peer *target, bool exclusive)
{
    await_latest_request(window);
    TRY(rma_lock_request(window, target, exclusive));
    if (target->reachable || window->locks > 1 || window->is_offloaded || this_job.fault_tolerant)
        return rma_lock_wait(window, target);
    target->out.awaited = AWAITS_LOCK;
    window_mark_pending(window, target);
    latest_request.exists = true;
    latest_request.window_number = window->number;
    latest_request.rank = target->rank;
    return window->failure;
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
    await_latest_request(win);
    if (win->control && rma_whole_lock_try(win))
        return win->failure;
    win->first_epoch = EPOCH_LOCK_POSTPONED;
    if (!win->control)
        return lock_now(win, win->rank);
    for (int rank = 0; rank < win->size; rank++)
        TRY(lock_now(win, rank));
    return 0;
}

/* Active messages are applied in order, so an unlock that is one of them waits only for what
 * travels otherwise. */
static int release(struct window *window, struct rma_peer *target)
{
    int error = 0;
    if (window->is_offloaded || (target->route && !rma_rdma_is_flushed(target->route)))
        error = rma_complete(window, target, true);
    else if (!list_is_empty(&target->out.large_transfers) ||
             !list_is_empty(&target->out.device_copies))
        error = rma_complete(window, target, false);
    if (target->epoch == EPOCH_LOCK_HELD || target->out.awaited == AWAITS_LOCK)
        KEEP_FIRST(error, rma_lock_release(window, target));
    if (target->route) /* the program may end without another call on the window */
        rma_rdma_await_lock_words(target->route);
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
    if (latest_request.window_number == win->number && latest_request.rank == rank)
        latest_request.exists = false;
    if (target->epoch != EPOCH_LOCK_HELD || !win->control) /* or returning the ticket is a fence */
        atomic_thread_fence(memory_order_seq_cst);
    int error = release(win, target);
    KEEP_FIRST(error, rma_complete(win, target, true));
    target->epoch = EPOCH_NONE; /* only now, as the grant may have come with the reply */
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
    if (win->is_offloaded) /* on all targets at once */
        error = rma_complete_all(win, true);
    while (!list_is_empty(&win->epoch_targets)) {
        struct rma_peer *target = epoch_target_at(list_pop(&win->epoch_targets));
        KEEP_FIRST(error, release(win, target));
        target->epoch = EPOCH_NONE;
    }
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
