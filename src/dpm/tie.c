#include "dpm/tie.h"

#include "p2p/comm_failure.h"
#include "p2p/engine.h"
#include "p2p/peer_failure.h"
#include "p2p/wait_reason.h"

static uint8_t tie_kind;

enum tie_news { NEWS_WATCHING, NEWS_JOINED, NEWS_FREED, NEWS_FINALIZING };

static bool has_said_finalizing;

void tie_send(int process, uint8_t kind, uint32_t news)
{
    struct weft_peer *peer = processes.peers[process];
    int error = peer ? am_send(peer, kind, &(struct tie_header){.news = news}, NULL, 0) : 0;
    if (error)
        peer_fail(peer, error);
}

void tie_hold(int process)
{
    struct remote_process *remote = remote_process_of(process);
    remote->holds++;
    if (remote->parting == PARTING_WILLING)
        remote->parting = PARTING_NONE;
}

void tie_release(int process)
{
    struct remote_process *remote = remote_process_of(process);
    if (--remote->holds == 0 && remote->is_partner && !has_said_finalizing)
        tie_send(process, tie_kind, NEWS_FREED);
}

static void for_foreign_members(const struct group *group, void (*act)(int process))
{
    for (int rank = 0; processes.remote_count > 0 && rank < group->size; rank++)
        if (remote_process_of(group_process(group, rank)))
            act(group_process(group, rank));
}

void ties_hold(const struct group *group)
{
    for_foreign_members(group, tie_hold);
}

void ties_release(const struct group *group)
{
    for_foreign_members(group, tie_release);
}

void tie_renew(int process)
{
    struct remote_process *remote = remote_process_of(process);
    remote->disconnected = remote->finalizing = remote->has_freed = false;
    has_said_finalizing = false; /* a session may follow MPI_Finalize */
}

/* If no transport reaches a partner, the first message to it says so. */
void ties_find_partners(const struct comm *inter)
{
    for (int rank = 0; rank < inter->remote_size; rank++) {
        int process = group_process(inter->remote_group, rank);
        bool pairs = rank % inter->size == inter->rank || inter->rank % inter->remote_size == rank;
        if (pairs && remote_process_of(process) &&
            peer_get(process, &(struct weft_peer *){0}) == 0) {
            remote_process_of(process)->is_partner = true;
            tie_send(process, tie_kind, NEWS_JOINED);
        }
    }
}

static int handle_news(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    struct remote_process *remote = remote_process_of(peer->process);
    uint32_t news = ((const struct tie_header *)header)->news;
    if (!remote || news > NEWS_FINALIZING)
        return am_malformed(peer, "impossible news of its job");
    if (news == NEWS_FINALIZING) {
        remote->finalizing = true;
        comm_failures_review();
    } else if (news != NEWS_WATCHING) {
        remote->has_freed = news == NEWS_FREED;
    } else if (has_said_finalizing) {
        tie_send(peer->process, tie_kind, NEWS_FINALIZING);
    }
    return 0;
}

static bool is_awaited(int process)
{
    const struct remote_process *remote = remote_process_of(process);
    return remote->is_partner && !remote->has_freed && !remote->finalizing &&
           !process_error(process);
}

static bool awaits_this_process(int process)
{
    return remote_process_of(process)->is_partner && remote_process_of(process)->holds > 0;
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

void ties_finalize(void)
{
    if (processes.remote_count == 0 || a_session_is_connected())
        return;
    has_said_finalizing = true;
    for (int process = this_job.size; process < processes.count; process++)
        if (!remote_process_of(process)->finalizing ||
            awaits_this_process(process)) /* or it may be gone */
            tie_send(process, tie_kind, NEWS_FINALIZING);
    if (none_is_awaited(NULL))
        return;
    engine_wind_down(); /* a partner may wait for a send that nobody will receive */
    progress_wait(none_is_awaited, describe_awaited, NULL);
}

static void hail(int process)
{
    tie_send(process, tie_kind, NEWS_WATCHING);
}

void ties_init(void)
{
    process_announce_monitoring = hail;
    tie_kind = am_register((struct am_handler){.header_size = sizeof(struct tie_header),
                                               .ordered = true,
                                               .may_be_lost = true,
                                               .handle = handle_news});
}

/* The last session has ended, and its communicators with it. */
void ties_stop(void)
{
    for (int process = this_job.size; process < processes.count && !has_said_finalizing; process++)
        if (awaits_this_process(process))
            tie_send(process, tie_kind, NEWS_FREED);
}
