#include "rma/wait_reasons.h"

#include "rma/device_target.h"
#include "rma/rdma_queue.h"

/* Rank 0's process and its number for the window identify the window on all ranks. */
static resource_id key_of_lock(const struct window *window, int rank)
{
    uint64_t name = (uint64_t)group_process(window->comm->group, 0) << 32 |
                    window_part(window, 0).window_number;
    return (name * UINT64_C(0x9e3779b97f4a7c15) + rank) | UINT64_C(1) << 63;
}

static const char *label_of(const struct window *window)
{
    return window->name && *window->name ? window->name : "a window";
}

void rma_describe_lock_wait(const struct window *window, const struct rma_peer *target,
                            struct wait_reason *reason)
{
    wait_reason_add(reason, key_of_lock(window, target->rank), "%s lock on %s of %s",
                    target->exclusive ? "an exclusive" : "a shared",
                    process_label(rma_peer_process(window, target)), label_of(window));
}

void rma_describe_call_wait(const struct window *window, const struct rma_peer *other,
                            const char *call, struct wait_reason *reason)
{
    int process = rma_peer_process(window, other);
    wait_reason_add(reason, resource_of_process(process), "%s to call %s on %s",
                    process_label(process), call, label_of(window));
}

void rma_describe_answer_wait(const struct window *window, const struct rma_peer *target,
                              struct wait_reason *reason)
{
    int process = rma_peer_process(window, target);
    wait_reason_add(reason, resource_of_process(process), "%s to answer on %s",
                    process_label(process), label_of(window));
}

void rma_describe_rdma_wait(void *unused, struct wait_reason *reason)
{
    (void)unused;
    reason->in_transit = true;
    wait_reason_add(reason, 0, "one-sided operations to finish");
}

void rma_describe_opening_wait(const struct window *window, const struct rma_peer *target,
                               struct wait_reason *reason)
{
    enum rma_awaited awaited = target->out.awaited;
    if (awaited == AWAITS_LOCK)
        rma_describe_lock_wait(window, target, reason);
    else if (awaited != AWAITS_NOTHING)
        rma_describe_call_wait(window, target,
                               awaited == AWAITS_POST ? "MPI_Win_post" : "MPI_Win_fence", reason);
}

void rma_describe_exposure_wait(void *argument, struct wait_reason *reason)
{
    const struct window *window = argument;
    wait_reason_add(reason, 0, "%d more rank%s to call MPI_Win_complete on %s",
                    window->pending_completes, window->pending_completes == 1 ? "" : "s",
                    label_of(window));
}

static void describe_held_lock(const struct window *window, int rank, bool exclusive,
                               struct wait_reason *reason)
{
    wait_reason_hold(reason, key_of_lock(window, rank), "%s lock on %s of %s",
                     exclusive ? "an exclusive" : "a shared",
                     process_label(group_process(window->comm->group, rank)), label_of(window));
}

static void describe_window(const struct window *window, struct wait_reason *reason)
{
    reason->in_transit |= window->large_serving > 0 || rma_has_device_jobs(window);
    for (int rank = 0; window->holds_whole_lock && rank < window->size; rank++)
        describe_held_lock(window, rank, false, reason);
    LIST_FOR_EACH (link, &window->peers.all) {
        const struct rma_peer *target = rma_peer_at(link);
        reason->in_transit |= !list_is_empty(&target->out.large_transfers) && !target->out.awaited;
        reason->in_transit |= target->route && rma_rdma_is_under_way(target->route);
        if (target->epoch == EPOCH_LOCK_HELD)
            describe_held_lock(window, target->rank, target->exclusive, reason);
    }
}

void rma_describe_held_locks(struct wait_reason *reason)
{
    for (uint32_t index = 0; index < object_tables[OBJECT_WINDOW].capacity; index++) {
        const struct window *window = object_find(OBJECT_WINDOW, index);
        if (window && window->link.next)
            describe_window(window, reason);
    }
}
