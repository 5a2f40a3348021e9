/* The progress engine: polling, deferred tasks, and the one place where Weft waits. The caller of
 * every function holds a lock (progress/vci.h), and they work on the VCIs that it guards. */
#pragma once

#include "base/list.h"
#include "progress/vci.h"

#include <assert.h>
#include <stdatomic.h>

/* Says whether a wait is over. It may be run by any thread that holds the lock, at any time and
 * again after it has said yes, so it must change nothing that matters. */
typedef bool progress_condition(void *argument);

/* Says what a wait or test with this argument is for, when a hang is reported. Where it is NULL,
 * the report names the rank's pending messages. */
struct wait_reason;
typedef void wait_describer(void *argument, struct wait_reason *reason);

/* Polls until the condition holds: spinning, then yielding, then asleep. Lets go of the lock
 * meanwhile. A condition that another process makes true needs a frame or a `wake` from it. */
void progress_wait(progress_condition *condition, wait_describer *describe, void *argument);

/* As progress_wait, but gives up rather than sleep. */
bool progress_spin(progress_condition *condition, void *argument);

/* For test and probe calls: polls once. If that was idle and others need the CPU, it yields now and
 * then. */
bool progress_test(progress_condition *condition, wait_describer *describe, void *argument);

/* The same, and quicker, for a condition that has just been found false. */
bool progress_retest(progress_condition *condition, wait_describer *describe, void *argument);

/* Offers the CPU and the lock to others. */
void progress_yield(void);

/* One pass over the transports and the tasks. Says whether anything happened. A slow-path poll may
 * make system calls, and includes idle transports and the launcher. Not for handlers. */
bool progress_poll(bool slow_path);

/* For a wait that may end without a poll, as all do for messages to self. If a busy thread never
 * polled, the progress thread would take it to be computing, and take the global lock for it. */
static inline void progress_poll_now_and_then(int requests)
{
    enum { REQUESTS_PER_POLL = 1024 };
    struct progress_state *state = progress_held();
    state->requests_waited_for += (unsigned)requests;
    if (UNLIKELY(state->requests_waited_for >= REQUESTS_PER_POLL)) {
        state->requests_waited_for = 0;
        progress_poll(false);
    }
}

enum task_outcome {
    TASK_FINISHED, /* the task is not touched again, so it may have been freed or deferred anew */
    TASK_ADVANCED, /* run it again */
    TASK_STUCK,    /* run it again, but only an event from a transport can help it */
};

/* Work that polls do after they have run the transports' handlers. It must not wait. */
struct task {
    struct list link;
    enum task_outcome (*run)(struct task *task);
    vci_set needs;      /* the bit of the VCI whose it is; without one, it has the global lock */
    bool calls_program; /* runs a user's callback, so the progress thread leaves it alone */
    bool queued;
};

/* Does nothing if the task is queued. A task is not queued while it runs. */
void progress_defer(struct task *task);
void progress_withdraw(struct task *task);

/* Optional. Runs with the main lock in the slow-path polls of the program's threads. */
extern void (*progress_housekeeping)(void);

/* The second half of a poll. */
bool progress_run_tasks(void);

/* It must be woken when the pending count rises. */
extern _Atomic bool progress_thread_is_parked;

void progress_thread_wake(void);

static ALWAYS_INLINE void progress_change_pending(int32_t change)
{
    _Atomic int32_t *count = &progress_held()->pending_count;
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + change,
                          memory_order_relaxed);
}

/* While the pending count is above 0, the progress thread polls whenever the program does not. Add
 * to it when an operation outlives its call, or memory is open to peers, until that ends. */
static inline void progress_add_pending(void)
{
    progress_change_pending(1);
    if (UNLIKELY(atomic_load_explicit(&progress_thread_is_parked, memory_order_relaxed)))
        progress_thread_wake();
}

static inline void progress_remove_pending(void)
{
    assert(!global_lock_is_held() || progress.pending_count > 0);
    progress_change_pending(-1);
}

static inline void progress_require_poll(void)
{
    if (!progress_held()->poll_required) {
        progress_held()->poll_required = true;
        progress_add_pending();
    }
}
