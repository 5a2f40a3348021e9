/* Epochs in which the target takes part: fences, and post, start, complete and wait. */
#include "coll/coll.h"
#include "p2p/request.h"
#include "rma/calls.h"
#include "rma/completion.h"
#include "rma/describe.h"
#include "rma/protocol.h"

#include <stdlib.h>

struct post_wait {
    const struct window *window;
    const struct member *member;
};

/* The barrier is needed even at the start of an epoch, as operations take effect at once. */
int weft_win_fence(int assert, struct window *win)
{
    TRY(require_no_access_epoch(win));
    int error = complete_remotely(win, all_members(win));
    atomic_thread_fence(memory_order_seq_cst);
    KEEP_FIRST(error, weft_barrier(win->comm));
    win->fenced = !(assert &WEFT_MODE_NOSUCCEED);
    return error;
}

/* The array is to be freed, and is not NULL for an empty group. */
static int ranks_in_window(const struct window *window, const struct group *group, int **ranks)
{
    TRY(group_translate(group, window->comm->group, ranks));
    for (int i = 0; i < group->size; i++) {
        if ((*ranks)[i] != WEFT_UNDEFINED)
            continue;
        free(*ranks);
        return fail(WEFT_ERR_GROUP,
                    "rank %d of the group is not in the window; take the group from "
                    "that of MPI_Win_get_group",
                    i);
    }
    return 0;
}

int weft_win_post(struct group *group, int assert, struct window *win)
{
    if (win->posted)
        return fail(WEFT_ERR_RMA_SYNC, "the window is exposed already; call MPI_Win_wait first");
    int *ranks, error = 0;
    TRY(ranks_in_window(win, group, &ranks));
    win->posted = true;
    win->completions_due += group->size;
    atomic_thread_fence(memory_order_seq_cst);
    for (int i = 0; i < group->size && !(assert &WEFT_MODE_NOCHECK); i++)
        KEEP_FIRST(error, signal_send(win, &win->members[ranks[i]], SIGNAL_POST));
    free(ranks);
    return error;
}

static bool has_posted(void *argument)
{
    const struct post_wait *wait = argument;
    return wait->member->posts > 0 || wait->window->failure;
}

static void describe_wait(void *argument, struct wait_reason *reason)
{
    const struct post_wait *wait = argument;
    describe_post(wait->window, wait->member, reason);
}

static int await_post(struct window *window, struct member *member)
{
    struct post_wait wait = {window, member};
    if (!has_posted(&wait))
        progress_wait(has_posted, describe_wait, &wait);
    if (member->posts == 0)
        return window->failure;
    member->posts--;
    return 0;
}

int weft_win_start(struct group *group, int assert, struct window *win)
{
    int *ranks, error = 0;
    TRY(require_no_access_epoch(win));
    TRY(ranks_in_window(win, group, &ranks));
    win->fenced = false;
    win->started = ranks;
    win->started_count = group->size;
    for (int i = 0; i < win->started_count; i++) {
        if (!(assert &WEFT_MODE_NOCHECK))
            KEEP_FIRST(error, await_post(win, &win->members[ranks[i]]));
        win->members[ranks[i]].epoch = EPOCH_STARTED;
    }
    return error;
}

/* The signal follows the operations, so they need no confirming, except to hear of a refusal. */
int weft_win_complete(struct window *win)
{
    if (!win->started)
        return fail(WEFT_ERR_RMA_SYNC, "no epoch has been started; call MPI_Win_start first");
    struct members targets = {.ranks = win->started, .count = win->started_count};
    int error = win->flavor == WEFT_WIN_FLAVOR_DYNAMIC ? complete_remotely(win, targets)
                                                       : complete_locally(win, targets);
    for (int i = 0; i < targets.count; i++) {
        struct member *member = member_among(win, targets, i);
        member->epoch = EPOCH_NONE;
        KEEP_FIRST(error, signal_send(win, member, SIGNAL_COMPLETE));
    }
    free(win->started);
    win->started = NULL;
    return error;
}

static bool exposure_is_over(void *argument)
{
    const struct window *window = argument;
    return window->completions_due <= 0 || window->failure;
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
    return window->completions_due > 0 ? window->failure : 0;
}

int weft_win_wait(struct window *win)
{
    TRY(require_posted(win));
    if (!exposure_is_over(win))
        progress_wait(exposure_is_over, describe_exposure, win);
    return end_exposure(win);
}

int weft_win_test(struct window *win, bool *flag)
{
    TRY(require_posted(win));
    *flag = progress_test(exposure_is_over, describe_exposure, win);
    return *flag ? end_exposure(win) : 0;
}
