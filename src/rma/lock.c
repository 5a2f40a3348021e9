#include "rma/lock.h"

#include "base/clock.h"
#include "progress/global_lock.h"
#include "rma/describe.h"

#include <time.h>

enum {
    FIRST_DRAIN = 2 * MILLISECOND,
    PAUSE_PER_DRAIN = 3, /* so drains take at most a quarter of the time */
    REMINDER_PERIOD = 2 * MILLISECOND,
    NAP = 100 * MICROSECOND,
};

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

static void describe_wait(void *argument, struct wait_reason *reason)
{
    const struct wait *wait = argument;
    describe_lock(wait->window, wait->member, reason);
}

/* Either the holder sees that we may sleep, or we see its release: all of these are seq_cst. */
static void take_mapped_lock(struct window *window, struct member *member)
{
    struct ticket_lock *lock = &window->control[member->rank].lock;
    struct wait wait = {window, member, ticket_take(lock, member->exclusive)};
    if (is_our_turn(&wait) || progress_spin(is_our_turn, &wait))
        return;
    _Atomic int *sleepers = &window->control[window->rank].sleepers;
    atomic_fetch_add(sleepers, 1);
    progress_wait(is_our_turn, describe_wait, &wait);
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
        TRY(am_send(peer, rma_kinds.wake, &header, NULL, 0));
    }
    return 0;
}

/* MPI_Win_lock_all takes its postponed locks in no common order, while it holds others. If those
 * always queued behind exclusive requests, which wait for such holders, the waits could form a
 * cycle. */
static enum signal signal_for(const struct member *member)
{
    if (member->epoch == EPOCH_LOCK_POSTPONED && !member->reachable)
        return SIGNAL_LOCK_PASSING;
    return member->exclusive ? SIGNAL_LOCK_EXCLUSIVE : SIGNAL_LOCK_SHARED;
}

int lock_request(struct window *window, struct member *member, bool exclusive)
{
    member->exclusive = exclusive;
    member->out.held_back = false;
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

static bool is_answered(void *argument)
{
    const struct wait *wait = argument;
    return is_our_turn(argument) || wait->member->out.held_back;
}

/* Time ends this wait, so it must not look like one that could be part of a deadlock. */
static void wait_out_reminder_period(struct wait *wait)
{
    int64_t end = clock_now() + REMINDER_PERIOD;
    for (window_poll(); !is_our_turn(wait) && clock_now() < end; window_poll()) {
        global_unlock();
        nanosleep(&(struct timespec){.tv_nsec = NAP}, NULL);
        global_lock();
    }
}

static int await_grant(struct window *window, struct member *member)
{
    struct wait wait = {.window = window, .member = member};
    for (;;) {
        progress_wait(is_answered, describe_wait, &wait);
        if (!is_our_turn(&wait))
            wait_out_reminder_period(&wait);
        if (is_our_turn(&wait))
            return 0;
        member->out.held_back = false;
        TRY(signal_send(window, member, SIGNAL_ASK_AGAIN));
    }
}

int lock_await(struct window *window, struct member *member)
{
    if (member->epoch == EPOCH_LOCK_POSTPONED)
        TRY(lock_request(window, member, false));
    if (member->epoch == EPOCH_LOCK_REQUESTED && !window->control)
        TRY(await_grant(window, member));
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

static void end_drain(struct window *window, int64_t now)
{
    struct drain *drain = &window->drain;
    drain->end = 0;
    drain->next = now + PAUSE_PER_DRAIN * drain->length;
    drain->outlasters = window->holders;
    for (int rank = 0; rank < window->size; rank++) {
        struct inbound *in = &window->members[rank].in;
        in->outlasted_drain = in->claim != CLAIM_NONE && !in->lock_link.next;
    }
}

/* Whether a passing request must wait behind an exclusive one for now. Never to wait would starve
 * that one. Always to wait could deadlock, as a holder may be waiting for the passing rank by any
 * means. So it waits during drains, each twice as long as the last, until one outlasts the holders.
 */
static bool is_draining(struct window *window)
{
    struct drain *drain = &window->drain;
    int64_t now = clock_now();
    if (drain->end && now >= drain->end) {
        end_drain(window, now);
    } else if (!drain->end && drain->outlasters == 0 && now >= drain->next) {
        drain->length = MAX(2 * drain->length, FIRST_DRAIN);
        drain->end = now + drain->length;
    }
    return drain->end != 0;
}

static int hold_back(struct window *window, struct member *member)
{
    if (member->in.held_back || member_failure(window, member))
        return 0;
    member->in.held_back = true;
    return signal_send(window, member, SIGNAL_HELD_BACK);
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
        if (behind_a_waiter && is_draining(window)) {
            TRY(hold_back(window, member));
            continue;
        }
        if (exclusive)
            window->drain = (struct drain){0};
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
    member->in.held_back = false;
    list_append(&window->lock_queue, &member->in.lock_link);
    return grant_what_is_due(window);
}

int lock_serve_reminder(struct window *window, struct member *member)
{
    member->in.held_back = false;
    /* A full pass for each of many waiters would take quadratic time. */
    if (member->in.lock_link.next && clock_now() < window->drain.end)
        return hold_back(window, member);
    return grant_what_is_due(window);
}

int lock_serve_release(struct window *window, struct member *member)
{
    member->in.claim = CLAIM_NONE;
    window->drain.outlasters -= member->in.outlasted_drain;
    member->in.outlasted_drain = false;
    window->holders--;
    window->held_exclusively = false;
    return grant_what_is_due(window);
}
