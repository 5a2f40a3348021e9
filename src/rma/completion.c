#include "rma/completion.h"

#include "p2p/request/request.h"
#include "rma/device_copies.h"
#include "rma/lock.h"
#include "rma/rdma_accumulate.h"
#include "rma/rdma_queue.h"

static int start_completing(struct window *window, struct rma_peer *target, bool remotely)
{
    int error = 0;
    if (target->route) {
        error = rma_rdma_finish_accumulates(target->route);
        if (remotely)
            KEEP_FIRST(error, rma_rdma_start_flush(target->route));
        if (remotely && target->out.needs_flush) /* the frame may have to follow a put */
            rma_rdma_wait(target->route);
    }
    if (remotely)
        KEEP_FIRST(error, rma_origin_start_flush(window, target));
    return error;
}

static int finish_completing(struct window *window, struct rma_peer *target)
{
    if (target->route)
        rma_rdma_wait(target->route);
    return rma_origin_wait(window, target);
}

int rma_complete(struct window *window, struct rma_peer *target, bool remotely)
{
    fence_stores(window);
    if (window->control)
        return window->failure;
    int error = start_completing(window, target, remotely);
    KEEP_FIRST(error, finish_completing(window, target));
    return error;
}

/* The signal is ordered after the operations, so they need no acknowledgement, except on a dynamic
 * window, where only the target can find a range error. The target itself waits for the large
 * transfers that it serves, but knows nothing of RDMA or of copies by IPC. */
int rma_prepare_close(struct window *window, struct rma_peer *target)
{
    rma_device_await_copies(target);
    if (window->flavor == WEFT_WIN_FLAVOR_DYNAMIC)
        return rma_origin_start_flush(window, target);
    if (!target->route)
        return 0;
    int error = rma_rdma_start_flush(target->route);
    rma_rdma_wait(target->route);
    return error;
}

static bool is_complete(const struct rma_peer *target)
{
    const struct rma_origin_state *out = &target->out;
    const struct rma_route *route = target->route;
    return !rma_origin_needs_flush(target) && !out->error && list_is_empty(&out->fetches) &&
           list_is_empty(&out->large_transfers) && list_is_empty(&out->device_copies) &&
           (!route || (!route->batch && !route->is_accumulating && rma_rdma_is_flushed(route)));
}

static void drop_completed_targets(struct window *window)
{
    LIST_FOR_EACH_SAFE (link, &window->pending_targets) {
        if (!is_complete(pending_target_at(link)))
            continue;
        list_remove(link);
        link->next = NULL;
    }
}

/* Other threads run during the waits, so only the last to leave may shorten the list. */
static int complete_pending(struct window *window, bool remotely)
{
    int error = 0;
    window->completing++;
    LIST_FOR_EACH (link, &window->pending_targets)
        if (!rma_lock_is_left_to_other_thread(window, pending_target_at(link)))
            KEEP_FIRST(error, start_completing(window, pending_target_at(link), remotely));
    LIST_FOR_EACH (link, &window->pending_targets)
        if (!rma_lock_is_left_to_other_thread(window, pending_target_at(link)))
            KEEP_FIRST(error, finish_completing(window, pending_target_at(link)));
    if (--window->completing == 0)
        drop_completed_targets(window);
    return error;
}

int rma_complete_all(struct window *window, bool remotely)
{
    fence_stores(window);
    if (window->control)
        return window->failure;
    TRY(complete_pending(window, remotely));
    return window->failure;
}
