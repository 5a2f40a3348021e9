/* Polling, and the tasks that polls run. */
#include "progress/poll.h"

#include "bootstrap/bootstrap.h"
#include "memory/registration.h"

#include <poll.h>

#ifndef NDEBUG
THREAD_LOCAL enum poll_phase poll_phase;
#endif

void (*progress_housekeeping)(void);

/* The state on whose list the task is while it is queued. */
static struct progress_state *holder_of(const struct task *task)
{
    if (!task->needs)
        vci_upgrade();
    assert(!task->needs || vci_is_held(__builtin_ctz(task->needs)));
    return progress_held();
}

void progress_defer(struct task *task)
{
    struct progress_state *state = holder_of(task);
    assert(task->run);
    if (task->queued)
        return;
    task->queued = true;
    state->task_count++;
    list_append(&state->tasks, &task->link);
}

void progress_withdraw(struct task *task)
{
    struct progress_state *state = holder_of(task);
    if (!task->queued)
        return;
    task->queued = false;
    state->task_count--;
    list_remove(&task->link);
}

/* Should the task let go of the lock, it gets back what it needs too. */
static enum task_outcome run_task(struct task *task)
{
    vci_set needs = lock_self.needs;
    lock_self.needs |= task->needs ? task->needs : ALL_VCIS;
    progress_held()->running_tasks++;
    /* The program's callback may call MPI, and so wait. */
    enum poll_phase outer = set_poll_phase(task->calls_program ? OUTSIDE_POLL : IN_TASK);
    enum task_outcome outcome = task->run(task);
    set_poll_phase(outer);
    progress_held()->running_tasks--;
    progress_held()->steps += outcome != TASK_STUCK;
    lock_self.needs = needs;
    return outcome;
}

/* Tasks are taken one at a time, as others may poll while one of them calls the program. */
NOINLINE bool progress_run_tasks(void)
{
    bool happened = false;
    for (size_t left = progress_held()->task_count; left > 0 && progress_held()->task_count > 0;) {
        struct task *task = CONTAINER_OF(progress_held()->tasks.next, struct task, link);
        if (UNLIKELY(!task->needs && vcis_separate())) {
            vci_widen(ALL_VCIS);
            happened = true; /* others have had the lock */
            continue;
        }
        progress_withdraw(task);
        bool skipped = task->calls_program && on_progress_thread;
        enum task_outcome outcome = skipped ? TASK_STUCK : run_task(task);
        if (outcome != TASK_FINISHED)
            progress_defer(task);
        happened |= outcome != TASK_STUCK;
        left--;
    }
    return happened;
}

/* What the launcher says may concern every VCI. */
static bool poll_launcher(void)
{
    if (vcis_separate() &&
        poll(&(struct pollfd){.fd = bootstrap_descriptor(), .events = POLLIN}, 1, 0) <= 0)
        return false;
    vci_widen(ALL_VCIS);
    return bootstrap_poll();
}

NOINLINE bool poll_other_sources(struct progress_state *state, bool slow_path)
{
    bool happened = state->has_handed_over && vci_run_handed_over();
    happened |= slow_path ? transport_set_poll_slow_path(&state->transports)
                          : transport_set_poll(&state->transports);
    FOR_EACH_VCI(vci, state->merged_open)
    {
        struct transport_set *set = &vcis.own[vci]->transports;
        happened |= slow_path ? transport_set_poll_slow_path(set) : transport_set_poll(set);
    }
    if (slow_path)
        registrations_collect();
    if (slow_path && state == &progress && progress_housekeeping && !on_progress_thread)
        progress_housekeeping();
    return (slow_path && state == &progress && poll_launcher()) || happened;
}

NOINLINE bool poll_timed(bool slow_path)
{
    int64_t start = clock_now();
    bool happened = poll_everything(progress_held(), slow_path);
    wait_time_note_poll(start, happened);
    return happened;
}

NOINLINE bool progress_poll(bool slow_path)
{
    struct progress_state *state = progress_held();
    if (!on_progress_thread)
        count_poll(state);
    return poll_once(state, slow_path);
}
