#include "progress/progress_thread.h"

#include "base/clock.h"
#include "base/counter.h"
#include "base/helper_thread.h"
#include "base/log.h"
#include "base/parameter.h"
#include "progress/global_lock.h"
#include "progress/sleep.h"

#include <fenv.h>
#include <linux/futex.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_BACKOFF = 4,           /* times the delay, while the program keeps polling by itself */
    CHECKS_BEFORE_PARKING = 4, /* in a row that find nothing pending */
    IDLE_POLL_PERIOD = 500 * MILLISECOND,
    BUSY_POLLS = 1024, /* in that time, among which the program makes slow-path ones itself */
};

THREAD_LOCAL bool on_progress_thread;
OWN_CACHE_LINES _Atomic bool progress_thread_is_parked;
static pthread_t thread;
static bool running, joining, allowed;
static _Atomic bool stopping, polls_when_idle, awaits_program;
static _Atomic uint32_t woken; /* a futex: before glibc 2.30, semaphores lack a monotonic clock */
static _Atomic femode_t float_mode;

void progress_thread_note_float_mode(void)
{
    femode_t mode, before = float_mode;
    memset(&mode, 0, sizeof mode);
    fegetmode(&mode);
    if (memcmp(&mode, &before, sizeof mode) != 0)
        float_mode = mode;
}

static void adopt_float_mode(void)
{
    femode_t mode = float_mode;
    fesetmode(&mode);
}

static void sleep_until_woken(const struct timespec *limit)
{
    syscall(SYS_futex, &woken, FUTEX_WAIT_PRIVATE, 0, limit);
    (void)atomic_exchange(&woken, 0);
}

static void end_sleep(void)
{
    woken = 1;
    syscall(SYS_futex, &woken, FUTEX_WAKE_PRIVATE, 1);
}

static void timed_sleep(int64_t duration)
{
    sleep_until_woken(&(struct timespec){duration / SECOND, duration % SECOND});
}

/* A sleeping thread of the program makes progress by itself. */
static bool may_be_needed(void)
{
    return vcis_pending_count() > 0 && sleep_state.waiters == 0;
}

static bool should_stop_polling(void *unlocks)
{
    return sleep_state.unlocks != *(uint64_t *)unlocks || vcis_pending_count() == 0 || stopping;
}

static void let_others_in(void)
{
    if (biased_lock_is_wanted(&progress.lock))
        progress_yield();
    else
        vci_resume(vci_pause());
}

static void poll_for_program(void)
{
    vcis_lock(ALL_VCIS);
    counters.helper_turns++;
    uint64_t unlocks = sleep_state.unlocks;
    uint32_t polls = vcis_polls();
    while (!should_stop_polling(&unlocks) && vcis_polls() == polls) {
        adopt_float_mode();
        if (!progress_poll(true))
            sleep_until_event(should_stop_polling, &unlocks);
        let_others_in();
    }
    vci_unlock();
}

/* A thread of the program that sleeps in MPI wakes for whatever comes, so no timer is needed. */
static void await_program(void)
{
    awaits_program = true;
    if (sleep_state.waiters > 0 && progress_thread_is_parked && !stopping)
        sleep_until_woken(NULL);
    awaits_program = false;
}

void progress_thread_note_waking(void)
{
    if (awaits_program)
        end_sleep();
}

/* Returns the next period. It is short while frames come to a program that does not poll at all,
 * since a sender may be waiting behind them. */
static int64_t poll_while_parked(int64_t period, int64_t delay)
{
    uint32_t polls = vcis_polls();
    timed_sleep(period);
    polls = vcis_polls() - polls;
    if (sleep_state.waiters > 0) {
        await_program();
        return IDLE_POLL_PERIOD;
    }
    if (!progress_thread_is_parked || stopping || polls >= BUSY_POLLS ||
        (polls > 0 && period < IDLE_POLL_PERIOD))
        return IDLE_POLL_PERIOD;
    vcis_lock(ALL_VCIS);
    adopt_float_mode();
    bool happened = progress_poll(true);
    vci_unlock();
    return MIN(happened && polls == 0 ? MAX(delay, MILLISECOND) : 2 * period, IDLE_POLL_PERIOD);
}

/* The program checks the flag without a fence, so look once more after a while. */
static void park(int64_t delay)
{
    progress_thread_is_parked = true;
    timed_sleep(delay);
    int64_t period = IDLE_POLL_PERIOD;
    while (progress_thread_is_parked && !may_be_needed() && !stopping) {
        if (polls_when_idle)
            period = poll_while_parked(period, delay);
        else
            sleep_until_woken(NULL);
    }
    progress_thread_is_parked = false;
}

static void *run(void *unused)
{
    (void)unused;
    on_progress_thread = true;
    pthread_setname_np(pthread_self(), "weft-progress");
    int64_t delay = parameters.progress_delay * MICROSECOND, backoff = 1;
    for (int idle_checks = 0; !stopping;) {
        uint32_t polls = vcis_polls();
        timed_sleep(delay * backoff);
        backoff = MIN(2 * backoff, MAX_BACKOFF);
        idle_checks = may_be_needed() ? 0 : idle_checks + 1;
        if (idle_checks == CHECKS_BEFORE_PARKING) {
            park(delay);
            idle_checks = 0;
            backoff = 1;
        } else if (idle_checks == 0 && vcis_polls() == polls && !vcis_have_leader()) {
            poll_for_program();
            backoff = 1;
        }
    }
    return NULL;
}

static void create_thread(void)
{
    int error = helper_thread_create(&thread, run, NULL);
    running = error == 0;
    if (error)
        log_line("cannot start the progress thread (%s), so messages move only inside MPI calls; "
                 "raise `ulimit -u`, or set WEFT_PROGRESS_THREAD=off",
                 strerror(error));
}

NOINLINE void progress_thread_wake(void)
{
    vci_upgrade();
    progress_thread_is_parked = false;
    if (running)
        end_sleep();
    else if (!stopping)
        create_thread();
}

void progress_thread_poll_when_idle(void)
{
    if (!atomic_exchange(&polls_when_idle, true) && progress_thread_is_parked)
        progress_thread_wake();
}

static void apply_allowed(void)
{
    stopping = !allowed;
    progress_thread_is_parked = allowed;
    if (allowed && polls_when_idle)
        progress_thread_wake();
}

void progress_thread_start(void)
{
    progress_thread_note_float_mode();
    allowed = parameters.progress_thread;
    if (!joining)
        apply_allowed();
}

/* Another thread may begin a session, and even end it, while this one joins the progress thread. */
void progress_thread_stop(void)
{
    allowed = false;
    stopping = true;
    if (joining)
        return;
    if (running) {
        running = false;
        joining = true;
        end_sleep();
        global_unlock();
        pthread_join(thread, NULL);
        global_lock();
        joining = false;
    }
    apply_allowed();
}

bool progress_thread_is_running(void)
{
    return running;
}
