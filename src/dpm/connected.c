#include "dpm/connected.h"

#include "dpm/process_state.h"
#include "p2p/comm_failure.h"
#include "p2p/engine.h"
#include "p2p/peer/peer_failure.h"
#include "p2p/wait_reason.h"

#include <assert.h>

static uint8_t status_kind;

enum connected_status {
    CONNECTED_MONITORING,
    CONNECTED_JOINED,
    CONNECTED_FREED,
    CONNECTED_FINALIZING
};

static bool finalizing_sent;

void dpm_send(int process, uint8_t kind, uint32_t type)
{
    struct weft_peer *peer = processes.peers[process];
    int error = peer ? am_send(peer, kind, &(struct dpm_header){.type = type}, NULL, 0) : 0;
    if (error)
        peer_fail(peer, error);
}

void connected_retain(int process)
{
    remote_process_of(process)->references++;
    struct dpm_process *state = dpm_process_of(process);
    if (state->disconnect == DISCONNECT_CANDIDATE)
        state->disconnect = DISCONNECT_IDLE;
}

void connected_release(int process)
{
    struct remote_process *remote = remote_process_of(process);
    assert(remote->references > 0);
    if (--remote->references == 0 && dpm_process_of(process)->is_paired && !finalizing_sent)
        dpm_send(process, status_kind, CONNECTED_FREED);
}

static void for_remote_members(const struct group *group, void (*act)(int process))
{
    for (int rank = 0; processes.remote_count > 0 && rank < group->size; rank++)
        if (dpm_process_of(group_process(group, rank)))
            act(group_process(group, rank));
}

void connected_retain_group(const struct group *group)
{
    for_remote_members(group, connected_retain);
}

void connected_release_group(const struct group *group)
{
    for_remote_members(group, connected_release);
}

void connected_reset(int process)
{
    struct remote_process *remote = remote_process_of(process);
    remote->disconnected = remote->finalizing = false;
    dpm_process_of(process)->has_freed = false;
    finalizing_sent = false; /* a session may follow MPI_Finalize */
}

/* If no transport reaches a paired process, the first message to it reports that. */
void connected_pair_up(const struct comm *inter)
{
    for (int rank = 0; rank < inter->remote_size; rank++) {
        int process = group_process(inter->remote_group, rank);
        bool pairs = rank % inter->size == inter->rank || inter->rank % inter->remote_size == rank;
        if (pairs && remote_process_of(process) &&
            peer_get(process, &(struct weft_peer *){0}) == 0) {
            dpm_process_of(process)->is_paired = true;
            dpm_send(process, status_kind, CONNECTED_JOINED);
        }
    }
}

static int handle_status(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    struct remote_process *remote = remote_process_of(peer->process);
    uint32_t type = ((const struct dpm_header *)header)->type;
    if (!dpm_process_of(peer->process) || type > CONNECTED_FINALIZING)
        return am_malformed(peer, "an impossible status of its job");
    if (type == CONNECTED_FINALIZING) {
        remote->finalizing = true;
        comm_failures_schedule();
    } else if (type != CONNECTED_MONITORING) {
        dpm_process_of(peer->process)->has_freed = type == CONNECTED_FREED;
    } else if (finalizing_sent) {
        dpm_send(peer->process, status_kind, CONNECTED_FINALIZING);
    }
    return 0;
}

static bool is_awaited(int process)
{
    const struct dpm_process *state = dpm_process_of(process);
    return state->is_paired && !state->has_freed && !remote_process_of(process)->finalizing &&
           !process_error(process);
}

static bool awaits_this_process(int process)
{
    return dpm_process_of(process)->is_paired && remote_process_of(process)->references > 0;
}

static bool none_is_awaited(void *unused)
{
    (void)unused;
    for (int process = this_job.size; process < processes.count; process++)
        if (is_awaited(process))
            return false;
    return true;
}

static void describe_awaited(void *unused, struct wait_reason *reason)
{
    (void)unused;
    for (int process = this_job.size; process < processes.count; process++)
        if (is_awaited(process))
            wait_reason_add(reason, 0, "%s, which is still connected, to call it",
                            process_label(process));
}

static bool a_session_is_connected(void)
{
    uint32_t position = 0;
    for (const struct comm *comm; (comm = comms_next(&position));)
        for (int rank = 0; comm->session && rank < comm->remote_size; rank++)
            if (remote_process_of(group_process(comm->remote_group, rank)))
                return true;
    return false;
}

void connected_finalize(void)
{
    if (processes.remote_count == 0 || a_session_is_connected())
        return;
    finalizing_sent = true;
    for (int process = this_job.size; process < processes.count; process++)
        if (!remote_process_of(process)->finalizing ||
            awaits_this_process(process)) /* or it may be gone */
            dpm_send(process, status_kind, CONNECTED_FINALIZING);
    if (none_is_awaited(NULL))
        return;
    engine_stop_receiving(); /* a paired process may wait for a send that nobody will receive */
    progress_wait(none_is_awaited, describe_awaited, NULL);
}

static void announce_monitoring(int process)
{
    dpm_send(process, status_kind, CONNECTED_MONITORING);
}

void connected_init(void)
{
    process_announce_monitoring = announce_monitoring;
    status_kind = am_register((struct am_handler){.header_size = sizeof(struct dpm_header),
                                                  .ordered = true,
                                                  .may_be_lost = true,
                                                  .handle = handle_status});
}

/* The last session has ended, and its communicators with it. */
void connected_stop(void)
{
    for (int process = this_job.size; process < processes.count && !finalizing_sent; process++)
        if (awaits_this_process(process))
            dpm_send(process, status_kind, CONNECTED_FREED);
}
