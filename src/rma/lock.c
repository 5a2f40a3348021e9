#include "rma/lock.h"

#include "rma/describe.h"

struct wait {
    const struct window *window;
    const struct member *member;
    struct ticket ticket; /* in a mapped window */
};

/* Any member that has failed may be the holder. */
static bool is_our_turn(void *argument)
{
    const struct wait *wait = argument;
    const struct window *window = wait->window;
    return window->failure ||
           (window->control ? ticket_is_due(&window->control[wait->member->rank].lock, wait->ticket)
                            : wait->member->epoch != EPOCH_LOCK_REQUESTED);
}

static void describe_wait(void *argument, struct needs *needs)
{
    const struct wait *wait = argument;
    describe_lock(wait->window, wait->member, needs);
}

DESCRIBE_WAIT(is_our_turn, describe_wait)

/* Either the holder sees that we may sleep, or we see its release: all of these are seq_cst. */
static void take_mapped_lock(struct window *window, struct member *member)
{
    struct ticket_lock *lock = &window->control[member->rank].lock;
    struct wait wait = {window, member, ticket_take(lock, member->exclusive)};
    if (is_our_turn(&wait) || progress_spin(is_our_turn, &wait))
        return;
    _Atomic int *sleepers = &window->control[window->rank].sleepers;
    atomic_fetch_add(sleepers, 1);
    progress_wait(is_our_turn, &wait);
    atomic_fetch_sub(sleepers, 1);
}

static int wake_sleepers(struct window *window)
{
    for (struct member *member = window->members; member < window->members + window->size;
         member++) {
        if (atomic_load(&window->control[member->rank].sleepers) == 0)
            continue;
        struct weft_peer *peer;
        struct window_header header = header_for(window, member);
        TRY(member_peer(window, member, &peer));
        TRY(wire_send(peer, FRAME_RMA_WAKE, &header, NULL, 0));
    }
    return 0;
}

/* MPI_Win_lock_all takes its postponed locks in no common order, while it holds others. If those
 * queued behind exclusive requests, which wait for such holders, the waits could form a cycle. */
static enum signal signal_for(const struct member *member)
{
    if (member->epoch == EPOCH_LOCK_POSTPONED && !member->reachable)
        return SIGNAL_LOCK_PASSING;
    return member->exclusive ? SIGNAL_LOCK_EXCLUSIVE : SIGNAL_LOCK_SHARED;
}

int lock_request(struct window *window, struct member *member, bool exclusive)
{
    member->exclusive = exclusive;
    if (!window->control)
        TRY(signal_send(window, member, signal_for(member)));
    member->epoch = EPOCH_LOCK_REQUESTED;
    if (!window->control)
        return 0;
    take_mapped_lock(window, member);
    if (!window->failure)
        member->epoch = EPOCH_LOCK_HELD;
    return window->failure;
}

int lock_await(struct window *window, struct member *member)
{
    if (member->epoch == EPOCH_LOCK_POSTPONED)
        TRY(lock_request(window, member, false));
    if (member->epoch == EPOCH_LOCK_REQUESTED && !window->control)
        progress_wait(is_our_turn, &(struct wait){.window = window, .member = member});
    return member->epoch == EPOCH_LOCK_REQUESTED ? window->failure : 0;
}

int lock_release(struct window *window, struct member *member)
{
    if (!window->control) {
        member->out.unconfirmed = true;
        return signal_send(window, member, SIGNAL_UNLOCK);
    }
    struct ticket_lock *lock = &window->control[member->rank].lock;
    ticket_return(lock, member->exclusive);
    return ticket_lock_is_wanted(lock) ? wake_sleepers(window) : 0;
}

/* In the order of arrival, but for passing requests. A waiter that has failed is no fault of the
 * member whose frame is being handled. */
static int grant_what_is_due(struct window *window)
{
    bool behind_a_waiter = false;
    LIST_FOR_EACH_SAFE (link, &window->lock_queue) {
        if (window->held_exclusively)
            break;
        struct member *member = CONTAINER_OF(link, struct member, in.lock_link);
        bool exclusive = member->in.claim == CLAIM_EXCLUSIVE;
        behind_a_waiter |= exclusive && window->holders > 0;
        if (behind_a_waiter && member->in.claim != CLAIM_PASSING)
            continue;
        list_remove(link);
        link->next = NULL;
        window->holders++;
        window->held_exclusively = exclusive;
        if (!member_failure(window, member))
            TRY(signal_send(window, member, SIGNAL_GRANT));
    }
    return 0;
}

int lock_serve_request(struct window *window, struct member *member, enum signal signal)
{
    member->in.claim = signal == SIGNAL_LOCK_EXCLUSIVE ? CLAIM_EXCLUSIVE
                       : signal == SIGNAL_LOCK_PASSING ? CLAIM_PASSING
                                                       : CLAIM_SHARED;
    list_append(&window->lock_queue, &member->in.lock_link);
    return grant_what_is_due(window);
}

int lock_serve_release(struct window *window, struct member *member)
{
    member->in.claim = CLAIM_NONE;
    window->holders--;
    window->held_exclusively = false;
    return grant_what_is_due(window);
}
