#include "coll/mismatch/mismatch.h"

#include "coll/describe_wait.h"
#include "coll/mismatch/digest.h"
#include "coll/mismatch/skipped.h"
#include "coll/schedule.h"
#include "coll/shm/host.h"
#include "coll/shm/transfers.h"
#include "coll/tag.h"
#include "diagnostics/current_call.h"
#include "p2p/matching/message.h"

#include <stdlib.h>

static uint8_t report_am_kind;

/* Unexpected messages checked after each collective. The limit keeps a root that runs far ahead
 * from making each one slow. */
enum { MESSAGES_PER_CHECK = 4 };

enum call_report_kind {
    REPORT_ENTERED,  /* the sender has begun this collective, as calls[0] */
    REPORT_MISMATCH, /* the collective has a mismatch, and has failed */
};

struct call_report_body {
    uint32_t kind, number;
    struct coll_mismatch mismatch;
};

/* Kept while its collective is still to come or in the call log. */
struct call_report {
    struct call_report *next;
    int source;
    struct call_report_body body;
};

/* After a process failure or a revoke, ranks fail at different calls, and their sequence numbers
 * diverge. */
static bool can_compare(const struct comm *comm)
{
    return comm && coll_state(comm) && processes.failures == 0 && !comm->closed_channels;
}

/* If a report cannot be sent, the deadlock detector still finds the hang. */
static void send_report(const struct comm *comm, int rank, struct call_report_body body)
{
    struct weft_peer *peer;
    struct match_header envelope = envelope_for(comm, CHANNEL_COLLECTIVE, rank, 0);
    if (peer_get(group_process(comm->remote_group, rank), &peer) == 0)
        (void)am_send(peer, report_am_kind, &envelope,
                      &(struct am_payload){.buffer = &body, .size = sizeof body}, 0);
}

static void send_entered(const struct comm *comm, int rank, const struct call_log_entry *entry)
{
    send_report(
        comm, rank,
        (struct call_report_body){REPORT_ENTERED, entry->number, {{call_log_entry_info(entry)}}});
}

struct mismatch_failure {
    const struct comm *comm;
    const struct call_log_entry *entry;
    int error; /* once a running collective has been given it */
};

static void fail_transfer(struct pending_operation pending, void *context)
{
    struct mismatch_failure *failure = context;
    struct request *transfer = pending.request;
    if (failure->error || transfer->comm != failure->comm ||
        transfer->channel != CHANNEL_COLLECTIVE || transfer->tag != failure->entry->tag)
        return;
    failure->error =
        mismatch_error(&coll_state(transfer->comm)->call_log.mismatch, failure->entry->site, false);
    schedule_abandon(transfer->state, failure->error);
}

static bool waits_for_device(const struct schedule *schedule, int tag)
{
    return schedule && schedule->has_device_buffer && schedule->unfinished > 0 &&
           schedule->signature.tag == tag;
}

/* The running collective with this tag, if it waits in shared memory or for a device. */
static struct schedule *find_without_message(const struct collective_state *state, int tag)
{
    struct schedule *schedule = schedule_in_shared_memory(state);
    if (schedule && schedule->signature.tag == tag)
        return schedule;
    LIST_FOR_EACH (link, &state->tag_window.admitted) {
        schedule = CONTAINER_OF(link, struct tag_window_entry, link)->schedule;
        if (waits_for_device(schedule, tag))
            return schedule;
    }
    return waits_for_device(state->blocking, tag) ? state->blocking : NULL;
}

/* Returns whether the collective was still running. */
static bool fail_collective(struct comm *comm, struct call_log_entry *entry,
                            struct coll_mismatch mismatch)
{
    vci_upgrade();
    struct coll_call_log *call_log = &coll_state(comm)->call_log;
    struct mismatch_failure failure = {comm, entry, 0};
    entry->mismatched = true;
    call_log->mismatch = mismatch;
    call_log->mismatch_number = entry->number;
    pending_for_each(fail_transfer, &failure);
    struct schedule *schedule = find_without_message(coll_state(comm), entry->tag);
    if (!failure.error && schedule) {
        failure.error = mismatch_error(&mismatch, entry->site, false);
        schedule_abandon(schedule, failure.error);
    }
    return failure.error != 0;
}

static void record_mismatch(struct comm *comm, struct call_log_entry *entry,
                            struct coll_call_info other)
{
    coll_state(comm)->call_log.error_pending =
        !fail_collective(comm, entry, (struct coll_mismatch){{call_log_entry_info(entry), other}});
}

/* This and check_report return whether the report can be dropped. */
static bool compare_with(struct comm *comm, struct call_log_entry *entry,
                         const struct call_report *report)
{
    const struct coll_call_log *call_log = &coll_state(comm)->call_log;
    struct coll_call_info own = call_log_entry_info(entry);
    if (!entry->mismatched && !call_infos_match(&own, &report->body.mismatch.calls[0]))
        record_mismatch(comm, entry, report->body.mismatch.calls[0]);
    if (entry->mismatched && call_log->mismatch_number == entry->number)
        send_report(comm, report->source,
                    (struct call_report_body){REPORT_MISMATCH, entry->number, call_log->mismatch});
    return entry->mismatched;
}

static bool check_report(struct comm *comm, const struct call_report *report)
{
    const struct call_report_body *body = &report->body;
    struct call_log_entry *entry = call_log_find(&coll_state(comm)->call_log, body->number);
    bool is_ahead = (int32_t)(body->number - coll_state(comm)->count) >= 0;
    if (body->kind == REPORT_ENTERED)
        return entry ? compare_with(comm, entry, report) : !is_ahead;
    if (entry && !entry->mismatched)
        fail_collective(comm, entry, body->mismatch);
    return true;
}

static void drop_report(struct call_report **link)
{
    struct call_report *report = *link;
    *link = report->next;
    free(report);
}

static void check_reports(struct comm *comm)
{
    for (struct call_report **link = &coll_state(comm)->call_log.reports; *link;)
        if (!can_compare(comm) || check_report(comm, *link))
            drop_report(link);
        else
            link = &(*link)->next;
}

static struct comm *comm_of(const struct match_queues *queues)
{
    uint32_t position = 0;
    struct comm *comm;
    while ((comm = comms_next(&position)) && &comm->context->queues[CHANNEL_COLLECTIVE] != queues)
        continue;
    return comm;
}

static int handle_report(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    const struct match_header *envelope = header;
    struct comm *comm = comm_of(envelope_queues(envelope));
    if (!comm || collective_state_make(comm) != 0)
        return 0;
    struct call_report arrived = {.source = envelope->source};
    if (size != sizeof arrived.body || arrived.source < 0 || arrived.source >= comm->remote_size)
        return am_malformed(peer, "an impossible report on a collective");
    memcpy(&arrived.body, data, size);

    struct call_report **link = &coll_state(comm)->call_log.reports;
    while (*link &&
           ((*link)->source != arrived.source || (*link)->body.number != arrived.body.number))
        link = &(*link)->next;
    arrived.next = *link ? (*link)->next : NULL;
    if (*link || (*link = malloc(sizeof arrived)))
        **link = arrived;
    check_reports(comm);
    return 0;
}

void mismatch_init(void)
{
    report_am_kind = am_register((struct am_handler){
        .diagnostic = true, .header_size = sizeof(struct match_header), .handle = handle_report});
    describe_collectives_start();
    digests_init();
    skipped_collectives_init();
}

/* Returns whether a message with this tag is of a collective that has a mismatch. */
static bool check_tag(struct comm *comm, int process, int tag)
{
    struct collective_state *state = coll_state(comm);
    int age = tag_distance(tag_make(0, 0, 0, state->count), tag);
    struct call_log_entry *entry =
        tag_kind(tag) < COLL_KINDS ? call_log_find(&state->call_log, state->count - age) : NULL;
    if (!entry || (entry->tag == tag && !entry->mismatched))
        return false;
    if (!entry->mismatched)
        record_mismatch(comm, entry,
                        call_info_from_tag(process, tag, call_log_entry_info(entry), comm->size));
    return true;
}

void mismatch_check_tag(struct comm *comm, int rank, int tag)
{
    if (can_compare(comm))
        check_tag(comm, group_process(comm->group, rank), tag);
}

static void check_unread(int rank, int tag, void *comm)
{
    mismatch_check_tag(comm, rank, tag);
}

/* A message can be further ahead than the sequence numbers in tags reach. */
static void check_unexpected(struct comm *comm, size_t most)
{
    struct match_queues *queues = &comm->context->queues[CHANNEL_COLLECTIVE];
    if (most == SIZE_MAX && coll_state(comm)->shm)
        coll_shm_for_each_unread(coll_state(comm)->shm, check_unread, comm);
    LIST_FOR_EACH_SAFE (link, &queues->unexpected) {
        if (most-- == 0)
            return;
        struct message *message = message_of(CONTAINER_OF(link, struct unexpected_entry, link));
        int tag = message->entry.tag;
        if (tag_number(tag) >= TAG_EXACT_NUMBERS || coll_state(comm)->count > TAG_EXACT_NUMBERS ||
            !check_tag(comm, message->peer->process, tag))
            continue;
        match_remove_unexpected(queues, &message->entry);
        message_drop(message);
    }
}

/* Reports go first, as they have more detail than tags. They are checked again, so that those
 * that matched get an answer if a message then shows a mismatch. */
static void check_evidence(struct comm *comm, size_t most_messages)
{
    check_reports(comm);
    if (can_compare(comm))
        check_unexpected(comm, most_messages);
    check_reports(comm);
}

void mismatch_check_all(void)
{
    uint32_t position = 0;
    for (struct comm *comm; (comm = comms_next(&position));)
        if (coll_state(comm))
            check_evidence(comm, SIZE_MAX);
}

static void query_transfer_peer(struct pending_operation pending, void *unused)
{
    (void)unused;
    const struct request *transfer = pending.request;
    if (transfer->channel != CHANNEL_COLLECTIVE || !can_compare(transfer->comm))
        return;
    const struct call_log_entry *entry =
        call_log_find_tag(&coll_state(transfer->comm)->call_log, transfer->tag);
    if (entry)
        send_entered(transfer->comm, transfer->rank, entry);
}

static void query_member(const struct schedule *schedule, int rank, void *unused)
{
    (void)unused;
    const struct call_log_entry *entry =
        call_log_find_tag(&schedule->state->call_log, schedule->signature.tag);
    if (entry)
        send_entered(schedule->comm, rank, entry);
}

static void query_missing_members(const struct comm *comm)
{
    struct schedule *schedule =
        can_compare(comm) ? schedule_in_shared_memory(coll_state(comm)) : NULL;
    if (schedule)
        shm_transfers_for_each_awaited(schedule, query_member, NULL);
}

void mismatch_query_peers(void)
{
    pending_for_each(query_transfer_peer, NULL);
    uint32_t position = 0;
    for (const struct comm *comm; (comm = comms_next(&position));)
        query_missing_members(comm);
}

static int take_pending_error(struct comm *comm, bool is_in_latest)
{
    struct coll_call_log *call_log = &coll_state(comm)->call_log;
    const struct call_log_entry *entry = call_log_find(call_log, call_log->mismatch_number);
    if (!call_log->error_pending)
        return 0;
    call_log->error_pending = false;
    return mismatch_error(&call_log->mismatch, entry ? entry->site : NULL,
                          !is_in_latest ||
                              call_log->mismatch_number + 1 != coll_state(comm)->count);
}

NOINLINE int mismatch_check_after_call(struct comm *comm, int error)
{
    check_evidence(comm, MESSAGES_PER_CHECK);
    return error ? error : take_pending_error(comm, true);
}

/* No call is left that could return the error, so where errors are returned it is printed. */
static void raise_or_print(struct comm *comm, int error)
{
    if (error && comm->errhandler == errhandler_predefined(WEFT_ERRORS_RETURN))
        mismatch_print(error);
    else if (error)
        errhandler_raise(OBJECT_COMM, &comm->object, current_call.name, error);
}

void mismatch_final_check(struct comm *comm)
{
    if (!can_compare(comm))
        return;
    check_evidence(comm, SIZE_MAX);
    raise_or_print(comm, take_pending_error(comm, false));
}

/* The digests go last, as they name no call. */
void mismatch_final_check_all(void)
{
    digests_poll();
    uint32_t position = 0;
    for (struct comm *comm; (comm = comms_next(&position));)
        mismatch_final_check(comm);
    raise_or_print(object_find(OBJECT_COMM, WEFT_COMM_WORLD), digests_compare());
}

void mismatch_free_reports(struct coll_call_log *call_log)
{
    while (call_log->reports)
        drop_report(&call_log->reports);
}
