#include "p2p/engine.h"

#include "base/clock.h"
#include "base/log.h"
#include "bootstrap/bootstrap.h"
#include "bootstrap/external_launcher.h"
#include "hardware/cpus.h"
#include "p2p/cancel.h"
#include "p2p/comm_failure.h"
#include "p2p/credit.h"
#include "p2p/describe_pending.h"
#include "p2p/job_barrier.h"
#include "p2p/local_exit.h"
#include "p2p/message.h"
#include "p2p/rdma_pipeline.h"
#include "p2p/rendezvous.h"
#include "p2p/stream.h"
#include "progress/global_lock.h"
#include "progress/long_wait.h"
#include "progress/progress_thread.h"
#include "progress/sleep.h"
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
    return !has_met_job && !bootstrap_can_relay() && this_job.size > 1 &&
           parameters.progress_thread;
}

static void stop_lingering(void)
{
    if (lingering)
        progress_remove_pending();
    lingering = false;
}

static void stop_at_exit(void)
{
    if (getpid() != started_in || uses > 0)
        return;
    global_lock();
    stop_lingering();
    progress_thread_stop();
    if (engine_answers_until_exit() && engine_say_farewell)
        engine_say_farewell();
    for (int process = 0; process < processes.count; process++)
        if (processes.peers[process])
            processes.peers[process]->error = WEFT_ERR_OTHER; /* so that nothing more is sent */
    messages_stop();
    for (int process = 0; process < processes.count; process++)
        if (processes.peers[process])
            am_forget(processes.peers[process]);
    processes_stop();
    registered_stop();
    transports_close();
    streams_stop();
    transfers_stop();
    contexts_stop();
    sleep_stop();
    global_unlock();
}

static void hold(bool held)
{
    if (held)
        progress_add_pending();
    else
        progress_remove_pending();
}

static int ordinal_of(int level)
{
    return (level >= WEFT_THREAD_FUNNELED) + (level >= WEFT_THREAD_SERIALIZED) +
           (level >= WEFT_THREAD_MULTIPLE);
}

static int open_transports(int thread_level)
{
    host = (struct weft_host){
        .name = {this_job.id, (uint64_t)this_job.rank},
        .job_size = this_job.size,
        .host_count = this_job.host_count,
        .local_size = this_job.local_size,
        .thread_level = ordinal_of(thread_level),
        .progress_thread = parameters.progress_thread,
        .hold = hold,
        .keep_watch = progress_thread_poll_when_idle,
    };
    am_start(&host);
    TRY(processes_start(&host));
    transports_open(&host);
    return transports_check_requested();
}

/* Nearly always the others come soon, so at first nothing but the launcher is listened to. */
static int begin_to_join(void)
{
    int cpu = sched_getcpu();
    int64_t end = clock_now() + MIN(parameters.deadlock_delay * MILLISECOND, SECOND);
    TRY(bootstrap_barrier_enter());
    for (int64_t left; !this_job.all_published && (left = end - clock_now()) > 0;) {
        poll(&(struct pollfd){.fd = bootstrap_descriptor(), .events = POLLIN}, 1,
             (int)(left / MILLISECOND) + 1);
        this_job.all_published = bootstrap_barrier_passed();
    }
    is_joining = !this_job.all_published;
    cpus_hop_to(cpu); /* ranks that one process woke tend to share its CPU */
    return 0;
}

static int start(int thread_level, bool with_job)
{
    TRY(bootstrap_start());
    log_set_speaker("rank %d", this_job.rank);
    TRY(parameters_load(this_job.rank == 0));
    global_lock_init();
    requests_start();
    messages_start();
    rendezvous_start();
    registered_start();
    credit_start();
    cancel_start();
    job_barrier_start();
    comm_failures_start();
    TRY(sleep_start());
    TRY(contexts_start());
    TRY(open_transports(thread_level));
    TRY(local_exit_start());
    TRY(processes_publish(false));
    if (with_job && !this_job.all_published)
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
        bootstrap_set_finalized(false);
    }
    TRY(start_error);
    host.thread_level = MAX(host.thread_level, ordinal_of(thread_level));
    messages_refuse(false);
    stop_lingering();
    if (uses++ > 0)
        return 0;
    progress_thread_start();
    /* A letter about a deadlock must not keep its sender's session from ending. */
    if (!with_job && engine_answers_until_exit())
        progress_thread_poll_when_idle();
    /* Survivors need each other's answers, and news of a death must not wait for the program. */
    if (this_job.fault_tolerant)
        progress_add_pending();
    return 0;
}

void engine_wind_down(void)
{
    messages_refuse(uses == 1);
}

static bool is_drained(void *unused)
{
    (void)unused;
    if (!am_is_idle() || !transfers_are_idle() || progress.poll_owed)
        return false;
    for (int i = 0; i < transports.active_count; i++)
        if (transports.active[i]->flush && !transports.active[i]->flush())
            return false;
    return true;
}

/* Without transfers, only the network is waited for. */
static void describe_draining(void *unused, struct wait_reason *reason)
{
    (void)unused;
    reason->in_transit |= transfers_are_idle() && am_is_idle();
    pending_describe_any(reason);
}

void engine_drain(void)
{
    job_is_drained = false;
    if (!is_drained(NULL))
        progress_wait(is_drained, describe_draining, NULL);
    requests_tidy();
}

static bool barrier_has_passed(void *unused)
{
    (void)unused;
    return bootstrap_barrier_passed();
}

static void describe_barrier(void *unused, struct wait_reason *reason)
{
    (void)unused;
    reason->finalizing = true;
    wait_reason_add(reason, 0, "all other ranks to call it");
}

/* The launcher's answer comes by a descriptor, so spinning would only take CPUs from it. */
static void await_barrier(void)
{
    struct long_wait wait;
    long_wait_begin(&wait, barrier_has_passed, describe_barrier, NULL);
    while (!bootstrap_barrier_passed())
        if (!progress_poll(true))
            sleep_for_news(barrier_has_passed, NULL);
    long_wait_end(&wait);
}

int engine_join_job(void)
{
    if (this_job.all_published)
        return 0;
    int cpu = sched_getcpu();
    if (!is_joining)
        TRY(bootstrap_barrier_enter()); /* a session came first */
    await_barrier();
    cpus_hop_to(cpu);
    is_joining = false;
    this_job.all_published = true;
    return 0;
}

int engine_barrier(void)
{
    if (external_barrier_expires)
        TRY(job_barrier());
    TRY(bootstrap_barrier_enter());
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
            (!job_is_drained || process >= this_job.size))
            return true;
    }
    return false;
}

void engine_release(void)
{
    if (--uses > 0)
        return;
    bootstrap_set_finalized(true);
    if (this_job.fault_tolerant)
        progress_remove_pending();
    lingering = peers_may_await_us() || engine_answers_until_exit();
    if (lingering)
        progress_add_pending();
    else
        progress_thread_stop();
}
