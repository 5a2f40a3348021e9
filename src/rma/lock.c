#include "rma/lock.h"

#include "rma/protocol.h"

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

int lock_request(struct window *window, struct member *member, bool exclusive)
{
    member->exclusive = exclusive;
    if (!window->control)
        TRY(signal_send(window, member, exclusive ? SIGNAL_LOCK_EXCLUSIVE : SIGNAL_LOCK_SHARED));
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

/* A waiter that has failed is no fault of the member whose frame is being handled. */
static int grant_what_is_due(struct window *window)
{
    while (!list_is_empty(&window->lock_queue)) {
        struct member *member = CONTAINER_OF(window->lock_queue.next, struct member, in.lock_link);
        if (!ticket_is_due(&window->lock, member->in.ticket))
            break;
        list_pop(&window->lock_queue)->next = NULL;
        if (!member_failure(window, member))
            TRY(signal_send(window, member, SIGNAL_GRANT));
    }
    return 0;
}

int lock_serve_request(struct window *window, struct member *member, bool exclusive)
{
    member->in.has_ticket = true;
    member->in.ticket = ticket_take(&window->lock, exclusive);
    list_append(&window->lock_queue, &member->in.lock_link);
    return grant_what_is_due(window);
}

int lock_serve_release(struct window *window, struct member *member)
{
    member->in.has_ticket = false;
    ticket_return(&window->lock, member->in.ticket.exclusive);
    return grant_what_is_due(window);
}
