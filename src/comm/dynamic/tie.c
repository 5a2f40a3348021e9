#include "comm/dynamic/tie.h"

#include "core/hooks.h"
#include "core/needs.h"
#include "p2p/engine.h"
#include "p2p/failure.h"
#include "p2p/interrupt.h"

enum tie_news { NEWS_WATCHING, NEWS_JOINED, NEWS_FREED, NEWS_FINALIZING };

static bool has_said_finalizing;

void tie_send(int process, uint8_t kind, uint32_t news)
{
    struct weft_peer *peer = processes.peers[process];
    int error = peer ? wire_send(peer, kind, &(struct tie_header){.news = news}, NULL, 0) : 0;
    if (error)
        wire_fail_peer(peer, error);
}

void tie_hold(int process)
{
    struct foreigner *foreigner = foreigner_of(process);
    foreigner->holds++;
    if (foreigner->parting == PARTING_WILLING)
        foreigner->parting = PARTING_NONE;
}

void tie_release(int process)
{
    struct foreigner *foreigner = foreigner_of(process);
    if (--foreigner->holds == 0 && foreigner->is_partner && !has_said_finalizing)
        tie_send(process, FRAME_TIE, NEWS_FREED);
}

static void for_foreign_members(const struct group *group, void (*act)(int process))
{
    for (int rank = 0; processes.foreigners > 0 && rank < group->size; rank++)
        if (foreigner_of(group_process(group, rank)))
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
    struct foreigner *foreigner = foreigner_of(process);
    foreigner->disconnected = foreigner->finalizing = foreigner->has_freed = false;
    has_said_finalizing = false; /* a session may follow MPI_Finalize */
}

/* If no transport reaches a partner, the first message to it says so. */
void ties_find_partners(const struct comm *inter)
{
    for (int rank = 0; rank < inter->remote_size; rank++) {
        int process = group_process(inter->remote_group, rank);
        bool pairs = rank % inter->size == inter->rank || inter->rank % inter->remote_size == rank;
        if (pairs && foreigner_of(process) && peer_get(process, &(struct weft_peer *){0}) == 0) {
            foreigner_of(process)->is_partner = true;
            tie_send(process, FRAME_TIE, NEWS_JOINED);
        }
    }
}

static int handle_news(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    struct foreigner *foreigner = foreigner_of(peer->process);
    uint32_t news = ((const struct tie_header *)header)->news;
    if (!foreigner || news > NEWS_FINALIZING)
        return wire_bad_frame(peer, "impossible news of its job");
    if (news == NEWS_FINALIZING) {
        foreigner->finalizing = true;
        interruptions_review();
    } else if (news != NEWS_WATCHING) {
        foreigner->has_freed = news == NEWS_FREED;
    } else if (has_said_finalizing) {
        tie_send(peer->process, FRAME_TIE, NEWS_FINALIZING);
    }
    return 0;
}

static bool is_awaited(int process)
{
    const struct foreigner *foreigner = foreigner_of(process);
    return foreigner->is_partner && !foreigner->has_freed && !foreigner->finalizing &&
           !process_error(process);
}

static bool awaits_this_process(int process)
{
    return foreigner_of(process)->is_partner && foreigner_of(process)->holds > 0;
}

static bool none_is_awaited(void *unused)
{
    (void)unused;
    for (int process = boot_job.size; process < processes.count; process++)
        if (is_awaited(process))
            return false;
    return true;
}

static void describe_awaited(void *unused, struct needs *needs)
{
    (void)unused;
    for (int process = boot_job.size; process < processes.count; process++)
        if (is_awaited(process))
            needs_add(needs, 0, "%s, which is still connected, to call it", process_label(process));
}

DESCRIBE_WAIT(none_is_awaited, describe_awaited)

static bool a_session_is_connected(void)
{
    uint32_t position = 0;
    for (const struct comm *comm; (comm = comms_next(&position));)
        for (int rank = 0; comm->session && rank < comm->remote_size; rank++)
            if (foreigner_of(group_process(comm->remote_group, rank)))
                return true;
    return false;
}

void ties_finalize(void)
{
    if (processes.foreigners == 0 || a_session_is_connected())
        return;
    has_said_finalizing = true;
    for (int process = boot_job.size; process < processes.count; process++)
        if (!foreigner_of(process)->finalizing ||
            awaits_this_process(process)) /* or it may be gone */
            tie_send(process, FRAME_TIE, NEWS_FINALIZING);
    if (none_is_awaited(NULL))
        return;
    engine_wind_down(); /* a partner may wait for a send that nobody will receive */
    progress_wait(none_is_awaited, NULL);
}

static void hail(int process)
{
    tie_send(process, FRAME_TIE, NEWS_WATCHING);
}

static int start(void)
{
    process_hail = hail;
    frame_handlers[FRAME_TIE] = (struct frame_handler){.header_size = sizeof(struct tie_header),
                                                       .ordered = true,
                                                       .may_be_lost = true,
                                                       .handle = handle_news};
    return 0;
}

/* The last session has ended, and its communicators with it. */
static void stop(void)
{
    for (int process = boot_job.size; process < processes.count && !has_said_finalizing; process++)
        if (awaits_this_process(process))
            tie_send(process, FRAME_TIE, NEWS_FREED);
}

__attribute__((constructor)) static void register_ties(void)
{
    static struct hooks hooks = {.start = start, .stop = stop};
    hooks_register(&hooks);
}
