/* The life of a window once it is created: opening it, failures of its ranks, and freeing it. */
#include "bootstrap/bootstrap.h"
#include "coll/coll.h"
#include "comm/construct.h"
#include "ft/ft.h"
#include "p2p/am/active_message.h"
#include "p2p/comm_failure.h"
#include "p2p/request/request.h"
#include "rma/allocate.h"
#include "rma/calls.h"
#include "rma/completion.h"
#include "rma/device_target.h"
#include "rma/fence.h"
#include "rma/protocol.h"
#include "rma/rdma_queue.h"
#include "rma/rma.h"
#include "rma/wait_reasons.h"
#include "rma/window_table.h"

#include <assert.h>
#include <search.h>
#include <stdlib.h>

static struct list open_windows = LIST_EMPTY(open_windows);

/* Broken windows that are freed here, but whose shared segment other ranks may still use. */
static struct list deferred_windows = LIST_EMPTY(deferred_windows);

static enum task_outcome free_unmapped(struct task *task);

void window_check_deferred(void)
{
    static struct task task = {.run = free_unmapped};
    if (!list_is_empty(&deferred_windows))
        progress_defer(&task);
}

static bool has_access_epoch(const struct window *window)
{
    return window->started || window->locked_all || window->locks > 0;
}

int window_require_no_access_epoch(const struct window *window)
{
    if (!has_access_epoch(window))
        return 0;
    return fail(WEFT_ERR_RMA_SYNC, "an access epoch is open on the window; close it first with %s",
                window->started      ? "MPI_Win_complete"
                : window->locked_all ? "MPI_Win_unlock_all"
                                     : "MPI_Win_unlock");
}

static bool never(void *unused)
{
    (void)unused;
    return false;
}

void window_poll(void)
{
    progress_test(never, NULL, NULL);
}

static void on_peer_failure(struct weft_peer *peer)
{
    LIST_FOR_EACH (link, &open_windows) {
        struct window *window = CONTAINER_OF(link, struct window, link);
        int rank = group_rank_of(window->comm->group, peer->process);
        if (rank == WEFT_UNDEFINED)
            continue;
        window->failure = peer->error;
        struct rma_peer *target = window_known_peer(window, rank);
        if (target)
            rma_origin_fail_all(target, peer->error);
        if (target && target->route)
            rma_rdma_abandon(target->route, peer->error);
    }
    window_check_deferred();
}

static void break_window(struct window *window)
{
    window->failure = window_broken_error(window);
    LIST_FOR_EACH (link, &window->peers.all)
        rma_origin_fail_all(rma_peer_at(link), window->failure);
}

static void on_comm_closed(struct comm *comm)
{
    if (!comm->closes_on_any_failure) /* it is no window's */
        return;
    LIST_FOR_EACH (link, &open_windows)
        if (CONTAINER_OF(link, struct window, link)->comm == comm)
            break_window(CONTAINER_OF(link, struct window, link));
}

void rma_init(void)
{
    static struct failure_listener listener = {.peer_failed = on_peer_failure};
    wait_reason_describe_held = rma_describe_held_locks;
    peer_listen_for_failures(&listener);
    comm_failure_hooks.closed = on_comm_closed;
    rma_register_handlers();
}

void rma_stop(void)
{
    rma_spares_release();
}

/* Others may need our handlers at any time, however long this process computes. */
static bool needs_progress(const struct window *window)
{
    return !window->control && window->size > 1;
}

void window_open(struct window *window)
{
    assert(!window->link.next);
    list_append(&open_windows, &window->link);
    window_predefine_attributes(window);
    if (needs_progress(window))
        progress_add_pending();
    window->failure = window_broken_error(window);
}

void window_release(struct window *window)
{
    assert(window->object.references > 0);
    if (--window->object.references > 0)
        return;
    vci_upgrade();
    errhandler_release(window->errhandler);
    free(window);
}

static bool serves_no_transfer(void *window)
{
    return ((struct window *)window)->large_serving == 0 && !rma_has_device_jobs(window);
}

/* Also finishes what no other call waits for, such as the release of a lock. */
static void drain_routes(struct window *window)
{
    LIST_FOR_EACH (link, &window->peers.all)
        if (rma_peer_at(link)->route)
            rma_rdma_drain(rma_peer_at(link)->route);
}

/* Makes the window unreachable for the program and for active messages, at any stage of
 * creation. */
static void close_window(struct window *window)
{
    drain_routes(window);
    progress_withdraw(&window->own_lock.task);
    if (!serves_no_transfer(window))
        progress_wait(serves_no_transfer, NULL, window);
    if (window->link.next) {
        list_remove(&window->link);
        if (needs_progress(window))
            progress_remove_pending();
    }
    object_unregister(OBJECT_WINDOW, &window->object);
}

static void free_closed(struct window *window)
{
    assert(window->large_serving == 0);
    window_table_remove(window);
    window_peers_free(window);
    rma_registrations_release(&window->registrations);
    rma_registrations_release(&window->rdma.registrations);
    if (window->lock_registration)
        registration_release(window->lock_registration);
    free(window->rdma.bounce);
    free(window->parts);
    rma_memory_free(window);
    if (window->comm)
        comm_release(window->comm);
    if (window->hints)
        info_destroy(window->hints);
    tdestroy(window->regions, free);
    free(window->name);
    window_release(window);
}

void window_destroy(struct window *window)
{
    close_window(window);
    free_closed(window);
}

static bool is_unmapped_by_all(const struct window *window)
{
    for (int rank = 1; rank < window->size; rank++) {
        const struct rma_peer *other = window_known_peer(window, rank);
        if (!(other && other->in.has_unmapped) &&
            !process_is_gone(group_process(window->comm->group, rank)))
            return false;
    }
    return true;
}

static enum task_outcome free_unmapped(struct task *task)
{
    (void)task;
    LIST_FOR_EACH_SAFE (link, &deferred_windows) {
        struct window *window = CONTAINER_OF(link, struct window, link);
        if (is_unmapped_by_all(window)) {
            list_remove(link);
            free_closed(window);
        }
    }
    return TASK_FINISHED;
}

void window_peer_unmapped(struct rma_peer *other)
{
    other->in.has_unmapped = true;
    window_check_deferred();
}

/* If rank 0 cannot be told, it has failed and its memory is gone. */
static void send_unmapped(const struct window *window)
{
    if (!window->control || window->rank == 0)
        return;
    struct weft_peer *owner = processes.peers[group_process(window->comm->group, 0)];
    struct rma_header header = rma_header_for_rank(window, 0);
    if (!owner->error)
        (void)am_send(owner, rma_kinds.unmapped, &header, NULL, 0);
}

/* Other ranks may not know yet that the window is broken, and go on using the shared segment. So
 * rank 0, which owns it, keeps it until they have unmapped it. None can use it before it is
 * open. */
void window_destroy_broken(struct window *window, int error)
{
    ft_abandon(window->comm, error);
    (void)rma_complete_all(window, false);
    bool deferred = window->control && window->rank == 0 && window->link.next;
    send_unmapped(window);
    close_window(window);
    if (deferred)
        list_append(&deferred_windows, &window->link);
    else
        free_closed(window);
    free_unmapped(NULL);
}

/* Epochs of a broken window cannot be closed in good order, so they do not hold this up. */
static int free_broken(struct window **win, int error)
{
    errhandler_raise_early(OBJECT_WINDOW, &(*win)->object, error);
    window_destroy_broken(*win, error);
    *win = NULL;
    return error;
}

/* Has the next flush cover the signals that nothing has acknowledged or answered. */
static void flush_signals(struct window *window)
{
    LIST_FOR_EACH (link, &window->peers.all) {
        struct rma_peer *target = rma_peer_at(link);
        if (target->out.signal_in_flight || (target->route && !target->route->is_answered)) {
            target->out.needs_flush = true;
            window_mark_pending(window, target);
        }
    }
}

/* A transport may report a death, and so fail a call that leaves its epoch open, before the window
 * is broken. */
static int error_that_ends_epochs(const struct window *window)
{
    bool has_epoch = has_access_epoch(window) || window->posted;
    if (!window_broken_error(window) && has_epoch && is_ft_error(window->failure))
        return window->failure;
    return window_broken_error(window);
}

int weft_win_free(struct window **win)
{
    struct window *window = *win;
    if (error_that_ends_epochs(window)) {
        TRY(attributes_delete(ATTRIBUTES_OF(OBJECT_WINDOW, window)));
        return free_broken(win, error_that_ends_epochs(window));
    }
    TRY(window_require_no_access_epoch(window));
    if (window->posted)
        return fail(WEFT_ERR_RMA_SYNC, "the window is still exposed; call MPI_Win_wait first");
    TRY(attributes_delete(ATTRIBUTES_OF(OBJECT_WINDOW, window)));
    if (!window->abandoned) {
        /* A refused access or a wrong fence is this rank's error alone: the others go on to free
         * their windows. */
        flush_signals(window);
        window->fenced = false;
        int error = rma_complete_all(window, true);
        drain_routes(window);
        KEEP_FIRST(error, rma_fence_with_barrier(window));
        if (is_ft_error(error))
            return free_broken(win, error);
        window->abandoned = !window->failure && (error_class(error) == WEFT_ERR_RMA_RANGE ||
                                                 error_class(error) == WEFT_ERR_RMA_SYNC);
        TRY(error);
    }
    if (this_job.fault_tolerant) /* a death may have made the fence fail at rank 0 */
        send_unmapped(window);
    window->is_unused_by_all = !this_job.fault_tolerant;
    window_destroy(window);
    *win = NULL;
    return 0;
}
