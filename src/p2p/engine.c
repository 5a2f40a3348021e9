#include "p2p/engine.h"

#include "accelerator/device.h"
#include "bootstrap/bootstrap.h"
#include "memory/registration.h"
#include "p2p/cancel.h"
#include "p2p/comm_failure.h"
#include "p2p/describe_pending.h"
#include "p2p/device/protocol.h"
#include "p2p/job_barrier.h"
#include "p2p/matching/credit.h"
#include "p2p/matching/message.h"
#include "p2p/peer/local_exit.h"
#include "p2p/peer/own_rails.h"
#include "p2p/rendezvous/offer.h"
#include "p2p/rendezvous/rdma_pipeline.h"
#include "p2p/rendezvous/rendezvous.h"
#include "p2p/rendezvous/stream.h"
#include "progress/global_lock.h"
#include "progress/progress_thread.h"
#include "progress/sleep.h"
#include "transport/registry.h"
#include "transport/warning.h"

#include <assert.h>
#include <stdlib.h>
#include <unistd.h>

void (*engine_notify_exit)(void);
static struct weft_host host;
static pid_t started_in; /* a forked child must leave the parent's connections alone */
static int start_error;
static int use_count;
static bool job_is_drained; /* a barrier has followed the latest drain */
static bool serving_peers;  /* the progress thread answers peers, though nothing uses the engine */
static bool has_passed_barrier; /* in a barrier */

bool engine_answers_until_exit(void)
{
    return !has_passed_barrier && !bootstrap_can_relay() && this_job.size > 1 &&
           parameters.progress_thread;
}

static void stop_serving_peers(void)
{
    if (serving_peers)
        progress_remove_pending();
    serving_peers = false;
}

static void stop_at_exit(void)
{
    if (getpid() != started_in || use_count > 0)
        return;
    global_lock();
    stop_serving_peers();
    progress_thread_stop();
    if (engine_answers_until_exit() && engine_notify_exit)
        engine_notify_exit();
    for (int process = 0; process < processes.count; process++)
        FOR_EACH_PEER_OF(peer, processes.peers[process])
    peer->error = WEFT_ERR_OTHER; /* so that nothing more is sent */
    messages_stop();
    for (int process = 0; process < processes.count; process++) {
        FOR_EACH_PEER_OF(peer, processes.peers[process])
        {
            credit_close(peer);
            am_discard_queued(peer);
        }
    }
    processes_stop();
    registrations_clear();
    registrations_collect();
    vcis_close();
    transports_close();
    streams_stop();
    offers_stop();
    transfers_stop();
    contexts_stop();
    sleep_stop();
    global_unlock();
}

static void set_pending(struct weft_instance *instance, bool pending)
{
    (void)instance;
    if (pending)
        progress_add_pending();
    else
        progress_remove_pending();
}

static void keep_watch(struct weft_instance *instance)
{
    (void)instance;
    vci_upgrade();
    progress_thread_poll_when_idle();
}

static struct weft_presence (*ask_launcher)(struct weft_peer *peer, bool ask);

static struct weft_presence presence_of(struct weft_peer *peer, bool ask)
{
    vci_upgrade();
    return ask_launcher(peer, ask);
}

static bool send_warning(const char *topic, const char *text)
{
    vci_upgrade();
    return bootstrap_send_warning(topic, text);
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
        .hold = set_pending,
        .keep_watch = keep_watch,
        .fault_tolerant = this_job.fault_tolerant,
    };
    am_start(&host);
    TRY(processes_start(&host));
    transport_send_warning = send_warning;
    transports_open(&host, &progress.transports);
    ask_launcher = host.presence;
    host.presence = presence_of;
    TRY(transports_check_requested());
    transports_warn_of_failed_starts();
    return 0;
}

static int start(int thread_level, bool with_job)
{
    requests_start();
    messaging_init();
    own_rails_start();
    messages_start();
    rendezvous_start();
    device_protocol_start();
    rdma_pipeline_start();
    credit_start();
    cancel_start();
    job_barrier_start();
    comm_failures_start();
    TRY(sleep_start());
    TRY(contexts_start());
    TRY(open_transports(thread_level));
    TRY(local_exit_start());
    TRY(processes_publish());
    if (with_job && !this_job.all_published)
        TRY(job_join_begin());
    /* After the transports have loaded their libraries, so that it runs before those end. */
    atexit(stop_at_exit);
    return 0;
}

int engine_acquire(int thread_level, bool with_job)
{
    if (!started_in) {
        started_in = getpid();
        start_error = start(thread_level, with_job);
    } else if (!start_error && use_count == 0) {
        bootstrap_set_finalized(false);
    }
    TRY(start_error);
    host.thread_level = MAX(host.thread_level, ordinal_of(thread_level));
    if (thread_level == WEFT_THREAD_MULTIPLE)
        messaging_expect_threads();
    messages_set_refusing(false);
    stop_serving_peers();
    if (use_count++ > 0)
        return 0;
    progress_thread_start();
    /* A frame of the deadlock detector must be taken, or its sender's session could not end. */
    if (!with_job && engine_answers_until_exit())
        progress_thread_poll_when_idle();
    /* Survivors need each other's answers, and news of a death must not wait for the program. */
    if (this_job.fault_tolerant)
        progress_add_pending();
    return 0;
}

void engine_stop_receiving(void)
{
    messages_set_refusing(use_count == 1);
}

static bool is_drained(void *unused)
{
    (void)unused;
    if (!am_is_idle() || !transfers_are_idle() || !devices_are_idle() || progress.poll_required ||
        progress.has_handed_over)
        return false;
    FOR_EACH_VCI(vci, progress.merged_open)
    if (!transport_set_drain(&vcis.own[vci]->transports))
        return false;
    return transport_set_drain(&progress.transports);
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
    requests_collect();
}

int engine_barrier(void)
{
    TRY(job_barrier());
    job_is_drained = has_passed_barrier = true;
    return 0;
}

/* A peer's drain may end only when this process has confirmed its frames. */
static bool peers_may_await_us(void)
{
    /* A rank that has begun another session may make first contact, and give up if unanswered. */
    if (!job_is_drained && transports_need_idle_polls())
        return true;
    for (int process = 0; process < processes.count; process++) {
        const struct weft_peer *peer = processes.peers[process];
        if (peer && !peer->error && peer->rails[0]->transport->drain &&
            (!job_is_drained || process >= this_job.size))
            return true;
    }
    return false;
}

void engine_release(void)
{
    assert(use_count > 0);
    if (--use_count > 0)
        return;
    bootstrap_set_finalized(true);
    if (this_job.fault_tolerant)
        progress_remove_pending();
    serving_peers = peers_may_await_us() || engine_answers_until_exit();
    if (serving_peers)
        progress_add_pending();
    else
        progress_thread_stop();
}
