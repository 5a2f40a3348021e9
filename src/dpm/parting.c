/* Between two barriers, each process that is willing to part from a peer asks it, so only pairs
 * that have a connection exchange anything. After the second, each side of a pair that has agreed
 * sends a last frame, and closes once it has the other's. */
#include "dpm/parting.h"

#include "coll/coll.h"
#include "dpm/tie.h"
#include "p2p/peer_failure.h"
#include "p2p/request.h"
#include "p2p/transfer.h"

#include <stdlib.h>

static uint8_t parting_kind;

enum parting_news { NEWS_ASK, NEWS_AGREE, NEWS_DECLINE, NEWS_LAST };

static bool is_linked(int process)
{
    return processes.peers[process] && !process_error(process);
}

/* Such as a buffered send that has not been received. */
static bool has_transfers(int process)
{
    uint32_t position = 0;
    for (const struct transfer *transfer; (transfer = transfers_next(&position));)
        if (transfer->peer->process == process)
            return true;
    return false;
}

static bool has_sent_all(int process)
{
    const struct weft_peer *peer = processes.peers[process];
    bool (*flush)(void) = peer->rails[0]->transport->flush;
    return !am_has_backlog(peer) && !progress.poll_owed && (!flush || flush());
}

static int handle_news(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    struct remote_process *remote = remote_process_of(peer->process);
    uint32_t news = ((const struct tie_header *)header)->news;
    if (!remote || news > NEWS_LAST)
        return am_malformed(peer, "an impossible step of a disconnection");
    enum parting *state = &remote->parting;
    if (news == NEWS_ASK) {
        bool agrees = *state > PARTING_WILLING ||
                      (*state == PARTING_WILLING && !has_transfers(peer->process));
        *state = agrees ? PARTING_AGREED : PARTING_NONE;
        tie_send(peer->process, parting_kind, agrees ? NEWS_AGREE : NEWS_DECLINE);
    } else if (news == NEWS_DECLINE) {
        *state = PARTING_NONE;
    } else if (*state > PARTING_WILLING) {
        *state = news == NEWS_AGREE ? PARTING_AGREED : PARTING_ENDED;
    }
    return 0;
}

/* The members of other jobs that no other communicator holds. */
struct leavers {
    int *processes, count;
};

static void add_leavers(struct leavers *leavers, const struct group *group)
{
    for (int rank = 0; rank < group->size; rank++) {
        int process = group_process(group, rank);
        struct remote_process *remote = remote_process_of(process);
        if (remote && remote->holds == 1) {
            remote->parting = PARTING_WILLING;
            leavers->processes[leavers->count++] = process;
        }
    }
}

static void for_leavers(const struct leavers *leavers, void (*step)(int process))
{
    for (int i = 0; i < leavers->count; i++)
        step(leavers->processes[i]);
}

static void ask(int process)
{
    struct remote_process *remote = remote_process_of(process);
    if (remote->parting == PARTING_WILLING && is_linked(process) && !has_transfers(process)) {
        remote->parting = PARTING_ASKED;
        tie_send(process, parting_kind, NEWS_ASK);
    }
}

static bool all_have_answered(void *argument)
{
    const struct leavers *leavers = argument;
    for (int i = 0; i < leavers->count; i++) {
        int process = leavers->processes[i];
        if (remote_process_of(process)->parting == PARTING_ASKED && is_linked(process))
            return false;
    }
    return true;
}

static void retract(int process)
{
    if (remote_process_of(process)->parting > PARTING_WILLING)
        tie_send(process, parting_kind, NEWS_DECLINE);
    remote_process_of(process)->parting = PARTING_NONE;
}

static void say_last(int process)
{
    if (remote_process_of(process)->parting >= PARTING_AGREED)
        tie_send(process, parting_kind, NEWS_LAST);
}

static bool all_have_ended(void *argument)
{
    const struct leavers *leavers = argument;
    for (int i = 0; i < leavers->count; i++) {
        int process = leavers->processes[i];
        enum parting state = remote_process_of(process)->parting;
        if (state >= PARTING_AGREED && is_linked(process) &&
            (state != PARTING_ENDED || !has_sent_all(process)))
            return false;
    }
    return true;
}

static void part_from(int process)
{
    struct remote_process *remote = remote_process_of(process);
    if (remote->parting == PARTING_ENDED && is_linked(process))
        am_dismiss_peer(processes.peers[process]);
    if (remote->parting != PARTING_NONE && !processes.peers[process]) {
        remote->disconnected = true;
        remote->is_partner = false;
    }
    remote->parting = PARTING_NONE;
}

static int agree_and_part(struct comm *comm, struct leavers *leavers,
                          void (*midway)(const struct comm *comm))
{
    TRY(weft_barrier(comm));
    midway(comm);
    for_leavers(leavers, ask);
    progress_wait(all_have_answered, NULL, leavers);
    int error = weft_barrier(comm);
    if (error) /* a job that is past this barrier may die alone */
        return error_class(error) == WEFT_ERR_PROC_ABORTED ? 0 : error;
    for_leavers(leavers, say_last);
    progress_wait(all_have_ended, NULL, leavers);
    for_leavers(leavers, part_from);
    return 0;
}

int parting_run(struct comm *comm, void (*midway)(const struct comm *comm))
{
    struct leavers leavers = {calloc((size_t)comm->size + comm->remote_size, sizeof(int)), 0};
    if (!leavers.processes)
        return fail_no_memory("a disconnection");
    requests_tidy(); /* they may hold communicators that are freed */
    add_leavers(&leavers, comm->remote_group);
    if (comm->inter)
        add_leavers(&leavers, comm->group);
    int error = agree_and_part(comm, &leavers, midway);
    for_leavers(&leavers, retract);
    free(leavers.processes);
    return error;
}

static bool is_not_parting(void *process)
{
    return remote_process_of(*(int *)process)->parting == PARTING_NONE;
}

void parting_await(int process)
{
    if (!is_not_parting(&process))
        progress_wait(is_not_parting, NULL, &process);
}

static bool has_ended(int process)
{
    const struct weft_peer *peer = processes.peers[process];
    if (!peer || peer->error)
        return peer && !peer->failure_task.queued;
    return remote_process_of(process)->finalizing && !has_transfers(process) &&
           has_sent_all(process);
}

static bool has_peer_in(uint64_t job)
{
    for (int process = this_job.size; process < processes.count; process++)
        if (processes.peers[process] && process_name(process).job == job)
            return true;
    return false;
}

static void mark_grouped(bool *grouped)
{
    for (uint32_t index = 0; index < object_tables[OBJECT_GROUP].capacity; index++) {
        const struct group *group = object_find(OBJECT_GROUP, index);
        for (int rank = 0; group && rank < group->size; rank++)
            grouped[group_process(group, rank)] = true;
    }
}

void parting_forget_unused(void)
{
    bool *grouped = processes.remote_count > 0 ? calloc(processes.count, sizeof *grouped) : NULL;
    if (!grouped)
        return;
    mark_grouped(grouped);
    for (int process = this_job.size; process < processes.count; process++)
        if (!grouped[process] && remote_process_of(process)->holds == 0 && has_ended(process))
            am_dismiss_peer(processes.peers[process]);
    /* One that was never in contact stays as long as another of its job does. */
    for (int process = this_job.size; process < processes.count; process++) {
        const struct remote_process *remote = remote_process_of(process);
        if (remote->card && !grouped[process] && remote->holds == 0 &&
            (remote->disconnected || !has_peer_in(remote->name.job)))
            process_forget(process);
    }
    free(grouped);
}

void parting_init(void)
{
    parting_kind = am_register((struct am_handler){.header_size = sizeof(struct tie_header),
                                                   .ordered = true,
                                                   .may_be_lost = true,
                                                   .handle = handle_news});
}
