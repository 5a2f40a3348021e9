#include "p2p/engine.h"

#include "base/clock.h"
#include "base/log.h"
#include "boot/boot.h"
#include "boot/foreign.h"
#include "core/helper.h"
#include "core/lane.h"
#include "core/long_wait.h"
#include "core/sleep.h"
#include "hardware/cpus.h"
#include "p2p/cancel.h"
#include "p2p/credit.h"
#include "p2p/interrupt.h"
#include "p2p/job_barrier.h"
#include "p2p/liveness.h"
#include "p2p/message.h"
#include "p2p/pending.h"
#include "p2p/registered.h"
#include "p2p/rendezvous.h"
#include "p2p/stream.h"
#include "transport/registry.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

void (*engine_say_farewell)(void);
static struct weft_host host;
static pid_t started_in; /* a forked child must leave the parent's connections alone */
static int start_error;
static int uses;
static bool job_is_drained; /* a barrier has followed the latest drain */
static bool lingering;      /* the helper thread answers peers, though nothing uses the engine */
static bool has_met_job;    /* in a barrier */
static bool is_joining;     /* it has entered the barrier of MPI_Init, which has not passed */

bool engine_answers_until_exit(void)
{
    return !has_met_job && !boot_can_relay() && boot_job.size > 1 && parameters.progress_thread;
}

static void stop_lingering(void)
{
    if (lingering)
        progress_release();
    lingering = false;
}

static void stop_at_exit(void)
{
    if (getpid() != started_in || uses > 0)
        return;
    lane_enter();
    stop_lingering();
    helper_stop();
    if (engine_answers_until_exit() && engine_say_farewell)
        engine_say_farewell();
    for (int process = 0; process < processes.count; process++)
        if (processes.peers[process])
            processes.peers[process]->error = WEFT_ERR_OTHER; /* so that nothing more is sent */
    messages_stop();
    for (int process = 0; process < processes.count; process++)
        if (processes.peers[process])
            wire_forget(processes.peers[process]);
    processes_stop();
    registered_stop();
    transports_close();
    streams_stop();
    transfers_stop();
    contexts_stop();
    sleep_stop();
    lane_leave();
}

static void hold(bool held)
{
    if (held)
        progress_hold();
    else
        progress_release();
}

static int ordinal_of(int level)
{
    return (level >= WEFT_THREAD_FUNNELED) + (level >= WEFT_THREAD_SERIALIZED) +
           (level >= WEFT_THREAD_MULTIPLE);
}

static int open_transports(int thread_level)
{
    host = (struct weft_host){
        .name = {boot_job.id, (uint64_t)boot_job.rank},
        .job_size = boot_job.size,
        .host_count = boot_job.host_count,
        .local_size = boot_job.local_size,
        .thread_level = ordinal_of(thread_level),
        .progress_thread = parameters.progress_thread,
        .hold = hold,
        .keep_watch = helper_keep_watch,
    };
    wire_start(&host);
    TRY(processes_start(&host));
    transports_open(&host);
    return transports_check_requested();
}

/* Nearly always the others come soon, so at first nothing but the launcher is listened to. */
static int begin_to_join(void)
{
    int cpu = sched_getcpu();
    int64_t end = clock_now() + MIN(parameters.deadlock_delay * MILLISECOND, SECOND);
    TRY(boot_barrier_enter());
    for (int64_t left; !boot_job.all_published && (left = end - clock_now()) > 0;) {
        poll(&(struct pollfd){.fd = boot_descriptor(), .events = POLLIN}, 1,
             (int)(left / MILLISECOND) + 1);
        boot_job.all_published = boot_barrier_passed();
    }
    is_joining = !boot_job.all_published;
    cpus_hop_to(cpu); /* ranks that one process woke tend to share its CPU */
    return 0;
}

static int start(int thread_level, bool with_job)
{
    TRY(boot_start());
    log_set_speaker("rank %d", boot_job.rank);
    TRY(parameters_load(boot_job.rank == 0));
    lane_start();
    requests_start();
    messages_start();
    rendezvous_start();
    registered_start();
    credit_start();
    cancel_start();
    interruptions_start();
    TRY(sleep_start());
    TRY(contexts_start());
    TRY(open_transports(thread_level));
    TRY(liveness_start());
    TRY(processes_publish(false));
    if (with_job && !boot_job.all_published)
        TRY(begin_to_join());
    /* After the transports have loaded their libraries, so that it runs before those end. */
    atexit(stop_at_exit);
    return 0;
}

int engine_acquire(int thread_level, bool with_job)
{
    if (!started_in) {
        started_in = getpid();
        start_error = start(thread_level, with_job);
    } else if (!start_error && uses == 0) {
        boot_set_finalized(false);
    }
    TRY(start_error);
    host.thread_level = MAX(host.thread_level, ordinal_of(thread_level));
    messages_refuse(false);
    stop_lingering();
    if (uses++ > 0)
        return 0;
    helper_start();
    /* A letter about a deadlock must not keep its sender's session from ending. */
    if (!with_job && engine_answers_until_exit())
        helper_keep_watch();
    /* Survivors need each other's answers, and news of a death must not wait for the program. */
    if (boot_job.fault_tolerant)
        progress_hold();
    return 0;
}

void engine_wind_down(void)
{
    messages_refuse(uses == 1);
}

static bool is_drained(void *unused)
{
    (void)unused;
    if (!wire_is_idle() || !transfers_are_idle() || progress.poll_owed)
        return false;
    for (int i = 0; i < transports.active_count; i++)
        if (transports.active[i]->flush && !transports.active[i]->flush())
            return false;
    return true;
}

/* Without transfers, only the network is waited for. */
static void describe_draining(void *unused, struct needs *needs)
{
    (void)unused;
    needs->in_transit |= transfers_are_idle() && wire_is_idle();
    pending_describe_any(needs);
}

DESCRIBE_WAIT(is_drained, describe_draining)

void engine_drain(void)
{
    job_is_drained = false;
    if (!is_drained(NULL))
        progress_wait(is_drained, NULL);
    requests_tidy();
}

static bool barrier_has_passed(void *unused)
{
    (void)unused;
    return boot_barrier_passed();
}

static void describe_barrier(void *unused, struct needs *needs)
{
    (void)unused;
    needs->finalizing = true;
    needs_add(needs, 0, "all other ranks to call it");
}

DESCRIBE_WAIT(barrier_has_passed, describe_barrier)

/* The launcher's answer comes by a descriptor, so spinning would only take CPUs from it. */
static void await_barrier(void)
{
    struct long_wait wait;
    long_wait_begin(&wait, barrier_has_passed, NULL);
    while (!boot_barrier_passed())
        if (!progress_poll(true))
            sleep_for_news(barrier_has_passed, NULL);
    long_wait_end(&wait);
}

int engine_join_job(void)
{
    if (boot_job.all_published)
        return 0;
    int cpu = sched_getcpu();
    if (!is_joining)
        TRY(boot_barrier_enter()); /* a session came first */
    await_barrier();
    cpus_hop_to(cpu);
    is_joining = false;
    boot_job.all_published = true;
    return 0;
}

int engine_barrier(void)
{
    if (foreign_barrier_expires)
        TRY(job_barrier());
    TRY(boot_barrier_enter());
    await_barrier();
    job_is_drained = has_met_job = true;
    return 0;
}

/* A peer's flush may end only when this process has confirmed its frames. */
static bool peers_may_await_us(void)
{
    /* A rank that has begun another session may make first contact, and give up if unanswered. */
    if (!job_is_drained && transports_keep_watch())
        return true;
    for (int process = 0; process < processes.count; process++) {
        const struct weft_peer *peer = processes.peers[process];
        if (peer && !peer->error && peer->rails[0]->transport->flush &&
            (!job_is_drained || process >= boot_job.size))
            return true;
    }
    return false;
}

void engine_release(void)
{
    if (--uses > 0)
        return;
    boot_set_finalized(true);
    if (boot_job.fault_tolerant)
        progress_release();
    lingering = peers_may_await_us() || engine_answers_until_exit();
    if (lingering)
        progress_hold();
    else
        helper_stop();
}
