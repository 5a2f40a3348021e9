#include "tools/deadlock/peer_liveness.h"

#include "p2p/am/active_message.h"
#include "p2p/peer/peer.h"
#include "p2p/peer/peer_failure.h"
#include "tools/deadlock/exits.h"
#include "tools/deadlock/out_of_band.h"
#include "transport/registry.h"

#include <stdlib.h>

enum { PING, PONG }; /* an out-of-band message's number */

/* A rank is pinged again only once it has replied, so pings never pile up. */
static struct ping_state {
    bool is_pinged, needs_pong, needs_failed_jobs;
    uint32_t pongs, failed_jobs_sent;
} * pings; /* by rank */

enum { REMEMBERED_JOBS = 64 };

/* The latest other jobs in which a process has failed. */
static struct {
    uint64_t ids[REMEMBERED_JOBS];
    uint32_t count;
} failed_jobs;

static bool has_table(void)
{
    return pings || (pings = calloc(this_job.size, sizeof *pings));
}

static void send_message(int rank, uint32_t number)
{
    oob_send(rank, OOB_PING, number, "", 1);
}

static enum task_outcome send_pongs(struct task *task)
{
    (void)task;
    for (int rank = 0; rank < this_job.size; rank++) {
        if (pings[rank].needs_pong)
            send_message(rank, PONG);
        pings[rank].needs_pong = false;
    }
    return TASK_FINISHED;
}

static void handle_message(int from, struct oob_fragment fragment)
{
    static struct task pong_task = {.run = send_pongs};
    if (!bootstrap_can_relay() || from >= this_job.size || !has_table())
        return;
    if (fragment.number == PING) {
        pings[from].needs_pong = true;
        progress_defer(&pong_task);
    } else {
        pings[from].is_pinged = false;
        pings[from].pongs++;
    }
}

static void send_ping(int rank)
{
    exits_ask();
    if (!pings[rank].is_pinged && !rank_has_exited(rank))
        send_message(rank, PING);
    pings[rank].is_pinged = true;
}

static bool has_failed(uint64_t job)
{
    for (uint32_t i = 0; i < failed_jobs.count && i < REMEMBERED_JOBS; i++)
        if (failed_jobs.ids[i] == job)
            return true;
    return false;
}

static enum task_outcome send_failed_jobs(struct task *task)
{
    (void)task;
    for (int rank = 0; rank < this_job.size; rank++)
        while (pings[rank].needs_failed_jobs && pings[rank].failed_jobs_sent < failed_jobs.count)
            oob_send(rank, OOB_FAILED_JOB, 0,
                     &failed_jobs.ids[pings[rank].failed_jobs_sent++ % REMEMBERED_JOBS],
                     sizeof *failed_jobs.ids);
    return TASK_FINISHED;
}

static void announce_failed_jobs(int64_t to)
{
    static struct task send_task = {.run = send_failed_jobs};
    int rank = (int)(to % this_job.size);
    if (rank == this_job.rank || !bootstrap_can_relay() || !has_table())
        return;
    pings[rank].needs_failed_jobs = true;
    progress_defer(&send_task);
}

/* A rank that has finalized passes nothing on. */
static void announce_to_next_rank(int finalized, uint32_t number)
{
    (void)number;
    announce_failed_jobs((int64_t)finalized + 1);
}

/* All ranks may see the failure at once, so each tells only a logarithmic number of others. */
static void record_failed_job(uint64_t job)
{
    if (has_failed(job))
        return;
    failed_jobs.ids[failed_jobs.count++ % REMEMBERED_JOBS] = job;
    for (int64_t distance = 1; distance < this_job.size; distance *= 2)
        announce_failed_jobs(this_job.rank + distance);
}

static void handle_failed_job(int from, struct oob_fragment fragment)
{
    (void)from;
    uint64_t job;
    if (fragment.size != sizeof job)
        return;
    memcpy(&job, fragment.bytes, sizeof job);
    record_failed_job(job);
}

/* Listeners also hear of peers that have disconnected, or exited after finalizing. */
static void on_peer_failure(struct weft_peer *peer)
{
    const struct remote_process *remote = remote_process_of(peer->process);
    if (remote && !remote->finalizing && error_class(peer->error) == peer_failure_class())
        record_failed_job(remote->name.job);
}

static struct weft_presence liveness_of(struct weft_peer *peer, bool ask)
{
    int rank = peer->process;
    if (remote_process_of(rank))
        return (struct weft_presence){.job_has_failed = has_failed(process_name(rank).job)};
    if (!bootstrap_can_relay() || !has_table())
        return (struct weft_presence){0};
    if (ask)
        send_ping(rank);
    return (struct weft_presence){.answers = pings[rank].pongs,
                                  .has_exited = rank_has_exited(rank)};
}

void peer_liveness_start(void)
{
    static struct failure_listener listener = {.peer_failed = on_peer_failure};
    peer_listen_for_failures(&listener);
    oob_set_handler(OOB_PING, handle_message);
    oob_set_handler(OOB_FAILED_JOB, handle_failed_job);
    oob_set_undelivered_handler(OOB_FAILED_JOB, announce_to_next_rank);
    transports.presence = liveness_of;
}
