/* Post, start, complete and wait. An origin that reaches the target's memory by itself waits for a
 * POST signal. Any other sends START, which the target matches with its post (early_frames.h). */
#include "p2p/request/request.h"
#include "rma/calls.h"
#include "rma/completion.h"
#include "rma/early_frames.h"
#include "rma/protocol.h"
#include "rma/wait_reasons.h"

struct rma_post_wait {
    const struct window *window;
    const struct rma_peer *target;
};

static int rank_in_window(const struct window *window, const struct group *group, int member)
{
    return group_rank_of(window->comm->group, group_process(group, member));
}

/* Each member then has a record. */
static int add_members(struct window *window, const struct group *group)
{
    for (int member = 0; member < group->size; member++) {
        struct rma_peer *other;
        int rank = rank_in_window(window, group, member);
        if (rank == WEFT_UNDEFINED)
            return fail(WEFT_ERR_GROUP,
                        "rank %d of the group is not in the window; take the group from "
                        "that of MPI_Win_get_group",
                        member);
        TRY(window_find_peer(window, rank, &other));
    }
    return 0;
}

static struct rma_peer *member_of(const struct window *window, const struct group *group,
                                  int member)
{
    return window_known_peer(window, rank_in_window(window, group, member));
}

static int post_to(struct window *window, struct rma_peer *origin, bool unchecked)
{
    if (origin->reachable)
        return unchecked ? 0 : rma_signal_send(window, origin, SIGNAL_POST);
    if (origin->in.awaited == AWAITS_POST)
        rma_epoch_opened(window, origin);
    else
        origin->in.posts++;
    return rma_peer_error(window, origin);
}

int weft_win_post(struct group *group, int assert, struct window *win)
{
    if (win->posted)
        return fail(WEFT_ERR_RMA_SYNC, "the window is exposed already; call MPI_Win_wait first");
    TRY(add_members(win, group));
    win->posted = true;
    win->pending_completes += group->size;
    atomic_thread_fence(memory_order_release);
    int error = 0;
    for (int i = 0; i < group->size; i++) {
        KEEP_FIRST(error, post_to(win, member_of(win, group, i), assert &WEFT_MODE_NOCHECK));
        rma_handle_early_frames(win);
    }
    return error;
}

static bool has_posted(void *argument)
{
    const struct rma_post_wait *wait = argument;
    return wait->target->posts > 0 || wait->window->failure;
}

static void describe_wait(void *argument, struct wait_reason *reason)
{
    const struct rma_post_wait *wait = argument;
    rma_describe_call_wait(wait->window, wait->target, "MPI_Win_post", reason);
}

static int await_post(struct window *window, struct rma_peer *target)
{
    struct rma_post_wait wait = {window, target};
    if (!has_posted(&wait))
        progress_wait(has_posted, describe_wait, &wait);
    if (target->posts == 0)
        return window->failure;
    target->posts--;
    return 0;
}

static int start_on(struct window *window, struct rma_peer *target, bool unchecked)
{
    if (target->reachable)
        return unchecked ? 0 : await_post(window, target);
    /* Epochs that only put follow each other with no reply, so they count against the limit. */
    TRY(rma_origin_limit_early(window, target, 0));
    if (!unchecked)
        target->out.awaited = AWAITS_POST;
    return rma_signal_send_with(window, target, SIGNAL_START, RMA_NOT_URGENT);
}

int weft_win_start(struct group *group, int assert, struct window *win)
{
    TRY(window_require_no_access_epoch(win));
    TRY(add_members(win, group));
    win->fenced = false;
    win->started = true;
    int error = 0;
    for (int i = 0; i < group->size; i++) {
        struct rma_peer *target = member_of(win, group, i);
        KEEP_FIRST(error, start_on(win, target, assert &WEFT_MODE_NOCHECK));
        target->epoch = EPOCH_STARTED;
        list_append(&win->epoch_targets, &target->epoch_link);
    }
    return error;
}

int weft_win_complete(struct window *win)
{
    if (!win->started)
        return fail(WEFT_ERR_RMA_SYNC, "no epoch has been started; call MPI_Win_start first");
    int error = 0;
    fence_stores(win);
    LIST_FOR_EACH (link, &win->epoch_targets) {
        KEEP_FIRST(error, rma_prepare_close(win, epoch_target_at(link)));
        KEEP_FIRST(error, rma_signal_send(win, epoch_target_at(link), SIGNAL_COMPLETE));
    }
    while (!list_is_empty(&win->epoch_targets)) {
        struct rma_peer *target = epoch_target_at(list_pop(&win->epoch_targets));
        KEEP_FIRST(error, rma_complete(win, target, false));
        target->epoch = EPOCH_NONE;
        /* Its MPI_Win_wait covers them, and a later flush must not wait for its post. */
        target->out.signal_in_flight |= target->out.needs_flush;
        target->out.needs_flush = false;
    }
    win->started = false;
    return error;
}

static bool all_operations_have_arrived(const struct window *window)
{
    return window->pending_completes <= 0 && window->large_serving == 0;
}

static bool exposure_is_over(void *argument)
{
    const struct window *window = argument;
    return all_operations_have_arrived(window) || window->failure;
}

static int require_posted(const struct window *window)
{
    return window->posted
               ? 0
               : fail(WEFT_ERR_RMA_SYNC, "the window is not exposed; call MPI_Win_post first");
}

static int end_exposure(struct window *window)
{
    window->posted = false;
    return all_operations_have_arrived(window) ? window_take_device_error(window) : window->failure;
}

int weft_win_wait(struct window *win)
{
    TRY(require_posted(win));
    if (!exposure_is_over(win))
        progress_wait(exposure_is_over, rma_describe_exposure_wait, win);
    return end_exposure(win);
}

int weft_win_test(struct window *win, bool *flag)
{
    TRY(require_posted(win));
    *flag = progress_test(exposure_is_over, rma_describe_exposure_wait, win);
    return *flag ? end_exposure(win) : 0;
}
