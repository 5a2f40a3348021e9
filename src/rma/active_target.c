/* Active target synchronization: fence, and post, start, complete and wait. */
#include "coll/coll.h"
#include "p2p/request/request.h"
#include "rma/calls.h"
#include "rma/completion.h"
#include "rma/protocol.h"
#include "rma/wait_reasons.h"

#include <stdlib.h>

struct rma_post_wait {
    const struct window *window;
    const struct rma_peer *target;
};

/* The barrier is needed even at the start of an epoch, as operations take effect at once. */
int weft_win_fence(int assert, struct window *win)
{
    TRY(window_require_no_access_epoch(win));
    int error = rma_complete_all(win, true);
    atomic_thread_fence(memory_order_seq_cst);
    KEEP_FIRST(error, weft_barrier(win->comm));
    win->fenced = !(assert &WEFT_MODE_NOSUCCEED);
    return error;
}

static int add_member(struct window *window, int group_rank, int rank)
{
    struct rma_peer *other;
    if (rank != WEFT_UNDEFINED)
        return window_find_peer(window, rank, &other);
    return fail(WEFT_ERR_GROUP,
                "rank %d of the group is not in the window; take the group from "
                "that of MPI_Win_get_group",
                group_rank);
}

/* Each of these ranks then has a record. The array is to be freed. */
static int ranks_in_window(struct window *window, const struct group *group, int **ranks)
{
    TRY(group_translate(group, window->comm->group, ranks));
    int error = 0;
    for (int i = 0; i < group->size && !error; i++)
        error = add_member(window, i, (*ranks)[i]);
    if (error)
        free(*ranks);
    return error;
}

int weft_win_post(struct group *group, int assert, struct window *win)
{
    if (win->posted)
        return fail(WEFT_ERR_RMA_SYNC, "the window is exposed already; call MPI_Win_wait first");
    int *ranks, error = 0;
    TRY(ranks_in_window(win, group, &ranks));
    win->posted = true;
    win->pending_completes += group->size;
    atomic_thread_fence(memory_order_seq_cst);
    for (int i = 0; i < group->size && !(assert &WEFT_MODE_NOCHECK); i++)
        KEEP_FIRST(error, rma_signal_send(win, window_known_peer(win, ranks[i]), SIGNAL_POST));
    free(ranks);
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
    rma_describe_post_wait(wait->window, wait->target, reason);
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

int weft_win_start(struct group *group, int assert, struct window *win)
{
    int *ranks, error = 0;
    TRY(window_require_no_access_epoch(win));
    TRY(ranks_in_window(win, group, &ranks));
    win->fenced = false;
    win->started = true;
    for (int i = 0; i < group->size; i++) {
        struct rma_peer *target = window_known_peer(win, ranks[i]);
        if (!(assert &WEFT_MODE_NOCHECK))
            KEEP_FIRST(error, await_post(win, target));
        target->epoch = EPOCH_STARTED;
        list_append(&win->epoch_targets, &target->epoch_link);
    }
    free(ranks);
    return error;
}

/* The signal is ordered after the operations, so they need no acknowledgement, except on a dynamic
 * window, where only the target can find a range error. */
int weft_win_complete(struct window *win)
{
    if (!win->started)
        return fail(WEFT_ERR_RMA_SYNC, "no epoch has been started; call MPI_Win_start first");
    int error = 0;
    if (win->flavor == WEFT_WIN_FLAVOR_DYNAMIC)
        LIST_FOR_EACH (link, &win->epoch_targets)
            KEEP_FIRST(error, rma_origin_start_flush(win, epoch_target_at(link)));
    while (!list_is_empty(&win->epoch_targets)) {
        struct rma_peer *target = epoch_target_at(list_pop(&win->epoch_targets));
        KEEP_FIRST(error, rma_complete(win, target, false));
        target->epoch = EPOCH_NONE;
        KEEP_FIRST(error, rma_signal_send(win, target, SIGNAL_COMPLETE));
    }
    win->started = false;
    return error;
}

static bool exposure_is_over(void *argument)
{
    const struct window *window = argument;
    return window->pending_completes <= 0 || window->failure;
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
    return window->pending_completes > 0 ? window->failure : 0;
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
