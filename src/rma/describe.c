/* What reports of hangs say of windows. */
#include "rma/describe.h"

/* Rank 0's process, and its index for the window, name a window in all members. */
static resource_id key_of_lock(const struct window *window, const struct member *member)
{
    uint64_t name =
        (uint64_t)group_process(window->comm->group, 0) << 32 | window->members[0].window_number;
    return (name * UINT64_C(0x9e3779b97f4a7c15) + member->rank) | UINT64_C(1) << 63;
}

static const char *label_of(const struct window *window)
{
    return window->name && *window->name ? window->name : "a window";
}

void describe_lock(const struct window *window, const struct member *member,
                   struct wait_reason *reason)
{
    wait_reason_add(reason, key_of_lock(window, member), "%s lock on %s of %s",
                    member->exclusive ? "an exclusive" : "a shared",
                    process_label(member_process(window, member)), label_of(window));
}

void describe_post(const struct window *window, const struct member *member,
                   struct wait_reason *reason)
{
    int process = member_process(window, member);
    wait_reason_add(reason, resource_of_process(process), "%s to call MPI_Win_post on %s",
                    process_label(process), label_of(window));
}

void describe_exposure(void *argument, struct wait_reason *reason)
{
    const struct window *window = argument;
    wait_reason_add(reason, 0, "%d more rank%s to call MPI_Win_complete on %s",
                    window->completions_due, window->completions_due == 1 ? "" : "s",
                    label_of(window));
}

static void describe_window(const struct window *window, struct wait_reason *reason)
{
    reason->in_transit |= window->bulks_served > 0;
    for (const struct member *member = window->members; member < window->members + window->size;
         member++) {
        reason->in_transit |= !list_is_empty(&member->out.bulks);
        if (member->epoch == EPOCH_LOCK_HELD)
            wait_reason_hold(reason, key_of_lock(window, member), "%s lock on %s of %s",
                             member->exclusive ? "an exclusive" : "a shared",
                             process_label(member_process(window, member)), label_of(window));
    }
}

void describe_windows(struct wait_reason *reason)
{
    for (uint32_t index = 0; index < object_tables[OBJECT_WINDOW].capacity; index++) {
        const struct window *window = object_find(OBJECT_WINDOW, index);
        if (window && window->members && window->link.next)
            describe_window(window, reason);
    }
}
