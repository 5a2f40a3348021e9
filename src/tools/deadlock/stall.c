#include "tools/deadlock/stall.h"

#include "base/clock.h"
#include "bootstrap/bootstrap.h"
#include "diagnostics/call_site.h"
#include "diagnostics/status_page.h"
#include "memory/monitor.h"
#include "p2p/active_message.h"
#include "p2p/describe_pending.h"
#include "p2p/transfer.h"
#include "progress/global_lock.h"
#include "progress/progress_thread.h"
#include "tools/deadlock/exits.h"
#include "tools/deadlock/tally.h"

#include <sys/stat.h>

/* A loop that takes more CPU time than this does something besides testing. Other threads work if
 * they take more than this share of the time. */
enum { TIME_PER_TEST = 100 * MICROSECOND, TIME_PER_LOOK = 500 * MICROSECOND, IDLE_PERCENT = 5 };

struct stall stall;
static uint64_t activity_seen;

/* As of the stall's first look. */
static struct {
    int64_t process_time, thread_time;
    const struct lock_thread *thread;
    uint32_t tests;
} before;

static struct frames count_frames(void)
{
    struct frames sum = {0, 0};
    for (int process = 0; process < processes.count; process++) {
        struct frames frames = frames_with(process);
        sum.sent += frames.sent;
        sum.handled += frames.handled;
    }
    return sum;
}

static int64_t cpu_time(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (int64_t)time.tv_sec * SECOND + time.tv_nsec;
}

void stall_restart(int64_t now)
{
    stall.serial++;
    stall.since = now;
    stall.looks = 0;
}

bool stall_goes_on(const struct long_wait *test, int64_t now)
{
    struct frames frames = count_frames();
    uint64_t activity = long_waits.changes + progress.steps + frames.sent + frames.handled;
    activity += status_page.sent.messages; /* those to itself have no frames */
    /* Polls by other calls, such as collectives in shared memory between the tests. */
    if (test)
        activity += (uint32_t)(progress.polls - progress.tests);
    if (activity == activity_seen && stall.serial > 0)
        return true;
    activity_seen = activity;
    stall_restart(now);
    return false;
}

void stall_look(const struct long_wait *test, int64_t now)
{
    if (stall_goes_on(test, now) && stall.looks++ == 0) {
        before.process_time = cpu_time(CLOCK_PROCESS_CPUTIME_ID);
        before.thread_time = cpu_time(CLOCK_THREAD_CPUTIME_ID);
        before.thread = &lock_self;
        before.tests = progress.tests;
    }
}

static bool is_computing(const struct long_wait *test)
{
    int64_t used = cpu_time(CLOCK_PROCESS_CPUTIME_ID) - before.process_time;
    if (!test && before.thread == &lock_self) /* this thread has only waited */
        used -= cpu_time(CLOCK_THREAD_CPUTIME_ID) - before.thread_time;
    int64_t testing = (int64_t)(uint32_t)(progress.tests - before.tests) * TIME_PER_TEST;
    int64_t idling = (clock_now() - stall.since) / 100 * IDLE_PERCENT;
    return used > testing + (test ? stall.looks * TIME_PER_LOOK : idling);
}

/* Below MPI_THREAD_SERIALIZED the program has promised that its other threads stay out of MPI. */
static bool another_thread_may_call(int waiting)
{
    if (!stall.may_use_threads && !lock_has_changed_hands)
        return false;
    struct stat tasks; /* a folder with two links, and one for each thread */
    return stat("/proc/self/task", &tasks) != 0 ||
           (int)tasks.st_nlink - 2 != waiting + progress_thread_is_running() + monitor_is_running();
}

/* Nothing comes of data that is on its way to a rank that has exited. */
static bool data_is_moving(void)
{
    uint32_t position = 0;
    for (const struct transfer *transfer; (transfer = transfers_next(&position));)
        if ((!transfer->outbound || transfer->streaming) &&
            !rank_has_exited(transfer->peer->process))
            return true;
    for (int process = 0; !am_is_idle() && process < processes.count; process++)
        if (processes.peers[process] && am_has_backlog(processes.peers[process]) &&
            !rank_has_exited(process))
            return true;
    return false;
}

/* A transport may take an orderly exit for a failure. */
static bool has_lost_a_peer(void)
{
    for (const struct weft_peer *peer = processes.first_failed; peer; peer = peer->next_failed)
        if (!rank_has_exited(peer->process))
            return true;
    return false;
}

static void describe_wait(const struct long_wait *wait, struct wait_reason *reason)
{
    int added = reason->added;
    reason->under_way |= wait->condition(wait->argument);
    if (wait->describe)
        wait->describe(wait->argument, reason);
    else
        pending_describe_any(reason);
    reason->guessed |= reason->added == added;
}

/* Returns the number of threads that wait. */
static int describe_rank(const struct long_wait *test, struct wait_reason *reason)
{
    int waiting = 0;
    if (test) {
        describe_wait(test, reason);
        waiting++;
    }
    LIST_FOR_EACH (link, &long_waits.all) {
        describe_wait(CONTAINER_OF(link, struct long_wait, link), reason);
        waiting++;
    }
    wait_reason_conclude(reason);
    if (wait_reason_describe_held)
        wait_reason_describe_held(reason);
    return waiting;
}

void stall_account(const struct long_wait *test, struct account *account)
{
    struct wait_reason reason = {.count = 0};
    int waiting = describe_rank(test, &reason);
    int receiver = held_sends.receiver ? held_sends.receiver() : -1;
    bool polls = test && !reason.outsider, has_threads = another_thread_may_call(waiting);
    *account = (struct account){
        .where = {.rank = this_job.rank, .state = polls ? RANK_POLLING : RANK_WAITING},
        .doubts =
            (polls ? DOUBT_POLLING : 0) | (has_threads ? DOUBT_THREADS : 0) |
            (reason.in_transit || data_is_moving() ? DOUBT_IN_TRANSIT : 0) |
            (reason.generalized ? DOUBT_GENERALIZED : 0) |
            (reason.outsider || processes.count > this_job.size ? DOUBT_OTHER_JOB : 0) |
            (has_lost_a_peer() || this_job.fault_tolerant ? DOUBT_FAILURES : 0) |
            (has_presumed_exits ? DOUBT_PRESUMED_EXIT : 0) |
            (reason.finalizing && exit_count > 0 && !bootstrap_can_relay() ? DOUBT_LAUNCHER : 0),
        .finalizing = reason.finalizing,
        .holds_sends = receiver >= 0,
        .waits_only_for_wanted = wait_reason_is_exact(&reason),
        .under_way = reason.under_way || progress.running_tasks > 0,
        .computing = (!reason.outsider || has_threads) && is_computing(test),
    };
    const struct call *call =
        &(test ? test : CONTAINER_OF(long_waits.all.next, struct long_wait, link))->call;
    snprintf(account->where.call, sizeof account->where.call, "%s",
             call->name ? call->name : "MPI");
    rank_status_set_place(&account->where, source_address(call_site(call)));
    memcpy(account->where.reason, reason.text, sizeof reason.text);
    memcpy(account->near_miss, reason.near_miss, sizeof reason.near_miss);
    memcpy(account->wanted, reason.wanted, sizeof reason.wanted);
    memcpy(account->held, reason.held, sizeof reason.held);
    if (receiver >= 0)
        account->wanted[WAIT_REASON_RESOURCES - 1] = resource_of_process(receiver);
}

void stall_flush_output(void)
{
    if (ftrylockfile(stdout) == 0) {
        fflush(stdout);
        funlockfile(stdout);
    }
}
