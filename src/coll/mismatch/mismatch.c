#include "coll/mismatch/mismatch.h"

#include "coll/describe.h"
#include "coll/mismatch/digest.h"
#include "coll/schedule.h"
#include "coll/tag.h"
#include "p2p/message.h"

#include <stdlib.h>

static uint8_t note_kind;

/* After a collective, so that a root that runs far ahead does not make each one slow. */
enum { MESSAGES_PER_GLANCE = 4 };

enum note_kind {
    NOTE_IN,      /* the sender has begun this collective, as the first side */
    NOTE_BEFORE,  /* it waits on the board, and has not begun it; the answer is NOTE_IN */
    NOTE_DISPUTE, /* the collective has failed */
};

struct note_body {
    uint32_t kind, number;
    struct dispute dispute;
};

/* Kept for as long as it may come to matter. */
struct note {
    struct note *next;
    int source;
    struct note_body body;
};

/* After a loss or a revocation, ranks fail at different calls, and their counts of collectives
 * part. */
static bool can_compare(const struct comm *comm)
{
    return comm && coll_state(comm) && processes.failures == 0 && !comm->closed_channels;
}

/* A note that cannot be sent leaves the matter to the search for deadlocks. */
static void send_note(const struct comm *comm, int rank, struct note_body body)
{
    struct weft_peer *peer;
    struct envelope envelope = envelope_for(comm, CHANNEL_COLLECTIVE, rank, 0);
    if (peer_get(group_process(comm->remote_group, rank), &peer) == 0)
        (void)am_send(peer, note_kind, &envelope,
                      &(struct payload){.buffer = &body, .size = sizeof body}, 0);
}

static void send_deed(const struct comm *comm, int rank, const struct deed *deed)
{
    send_note(comm, rank, (struct note_body){NOTE_IN, deed->number, {{deed_side(deed)}}});
}

struct failure {
    const struct comm *comm;
    const struct deed *deed;
    int error; /* once a running collective has been given it */
};

static void fail_part(struct pending pending, void *context)
{
    struct failure *failure = context;
    struct request *part = pending.request;
    if (failure->error || part->comm != failure->comm || part->channel != CHANNEL_COLLECTIVE ||
        part->tag != failure->deed->tag)
        return;
    failure->error =
        dispute_error(&coll_state(part->comm)->history.dispute, failure->deed->site, false);
    schedule_abandon(part, failure->error);
}

/* Says whether the collective was still running. */
static bool fail_deed(struct comm *comm, struct deed *deed, struct dispute dispute)
{
    struct history *history = &coll_state(comm)->history;
    struct failure failure = {comm, deed, 0};
    deed->disputed = true;
    history->dispute = dispute;
    history->disputed_number = deed->number;
    pending_for_each(fail_part, &failure);
    return failure.error != 0;
}

static void accuse(struct comm *comm, struct deed *deed, struct side other)
{
    coll_state(comm)->history.is_untold =
        !fail_deed(comm, deed, (struct dispute){{deed_side(deed), other}});
}

static void fail_board_wait(const struct long_wait *wait, const struct dispute *dispute)
{
    ((struct board_wait *)wait->argument)->error =
        dispute_error(dispute, call_site(&wait->call), false);
}

/* The source has begun a collective that comes after the one in which this rank waits on the board.
 * So it should have been through this one. */
static bool accuse_from_board(struct comm *comm, const struct note *note)
{
    const struct long_wait *long_wait = long_wait_on_board(comm);
    const struct board_wait *wait = long_wait ? long_wait->argument : NULL;
    if (!wait || wait->error || board_has_posted(wait->board, note->source, wait->round))
        return false;
    struct dispute dispute = {{board_wait_side(long_wait), note->body.dispute.sides[0]}};
    fail_board_wait(long_wait, &dispute);
    for (int rank = 0; rank < comm->size; rank++)
        if (rank != comm->rank)
            send_note(comm, rank,
                      (struct note_body){NOTE_DISPUTE, coll_state(comm)->count, dispute});
    return true;
}

/* These say whether the note is done with. */
static bool compare_with(struct comm *comm, struct deed *deed, const struct note *note)
{
    const struct history *history = &coll_state(comm)->history;
    struct side own = deed_side(deed);
    if (!deed->disputed && !sides_agree(&own, &note->body.dispute.sides[0]))
        accuse(comm, deed, note->body.dispute.sides[0]);
    if (deed->disputed && history->disputed_number == deed->number)
        send_note(comm, note->source,
                  (struct note_body){NOTE_DISPUTE, deed->number, history->dispute});
    return deed->disputed;
}

static bool review_note(struct comm *comm, const struct note *note)
{
    const struct note_body *body = &note->body;
    struct deed *deed = history_find(&coll_state(comm)->history, body->number);
    bool is_ahead = (int32_t)(body->number - coll_state(comm)->count) >= 0;
    if (body->kind == NOTE_IN)
        return deed ? compare_with(comm, deed, note) : !is_ahead || accuse_from_board(comm, note);
    if (body->kind == NOTE_BEFORE) {
        if (deed)
            send_deed(comm, note->source, deed);
        return !is_ahead;
    }
    if (deed && !deed->disputed)
        fail_deed(comm, deed, body->dispute);
    else if (body->number == coll_state(comm)->count && long_wait_on_board(comm))
        fail_board_wait(long_wait_on_board(comm), &body->dispute);
    return true;
}

static void drop_note(struct note **place)
{
    struct note *note = *place;
    *place = note->next;
    free(note);
}

static void review_notes(struct comm *comm)
{
    for (struct note **place = &coll_state(comm)->history.notes; *place;)
        if (!can_compare(comm) || review_note(comm, *place))
            drop_note(place);
        else
            place = &(*place)->next;
}

static struct comm *comm_of(const struct match_queues *queues)
{
    uint32_t position = 0;
    struct comm *comm;
    while ((comm = comms_next(&position)) && &comm->context->queues[CHANNEL_COLLECTIVE] != queues)
        continue;
    return comm;
}

static int handle_note(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    const struct envelope *envelope = header;
    struct comm *comm = comm_of(envelope_queues(envelope));
    struct collective_state *state;
    if (!comm || collective_state_get(comm, &state) != 0)
        return 0;
    struct note arrived = {.source = envelope->source};
    if (size != sizeof arrived.body || arrived.source < 0 || arrived.source >= comm->remote_size)
        return am_malformed(peer, "an impossible note on a collective");
    memcpy(&arrived.body, data, size);

    struct note **place = &state->history.notes;
    while (*place &&
           ((*place)->source != arrived.source || (*place)->body.number != arrived.body.number))
        place = &(*place)->next;
    arrived.next = *place ? (*place)->next : NULL;
    if (*place || (*place = malloc(sizeof arrived)))
        **place = arrived;
    review_notes(comm);
    return 0;
}

void mismatch_start(void)
{
    note_kind = am_register((struct am_handler){
        .diagnostic = true, .header_size = sizeof(struct envelope), .handle = handle_note});
    describe_collectives_start();
    digests_start();
}

static void review_messages(struct comm *comm, size_t most)
{
    struct match_queues *queues = &comm->context->queues[CHANNEL_COLLECTIVE];
    LIST_FOR_EACH_SAFE (link, &queues->unexpected) {
        if (most-- == 0)
            return;
        struct message *message = message_of(CONTAINER_OF(link, struct unexpected_entry, link));
        int tag = message->arrival.tag;
        struct deed *deed = tag_kind(tag) < COLL_KINDS && tag_number(tag) < TAG_EXACT_NUMBERS
                                ? history_find(&coll_state(comm)->history, tag_number(tag))
                                : NULL;
        if (!deed || (deed->tag == tag && !deed->disputed))
            continue;
        if (!deed->disputed)
            accuse(comm, deed,
                   side_from_tag(message->peer->process, tag, deed_side(deed), comm->size));
        match_remove_unexpected(queues, &message->arrival);
        message_drop(message);
    }
}

/* Notes go first, as they say more. Those that agreed are answered if a message then disagrees. */
static void review(struct comm *comm, size_t most_messages)
{
    review_notes(comm);
    if (can_compare(comm))
        review_messages(comm, most_messages);
    review_notes(comm);
}

void mismatch_review_all(void)
{
    uint32_t position = 0;
    for (struct comm *comm; (comm = comms_next(&position));)
        if (coll_state(comm))
            review(comm, SIZE_MAX);
}

static void ask_about_part(struct pending pending, void *unused)
{
    (void)unused;
    const struct request *part = pending.request;
    if (part->channel != CHANNEL_COLLECTIVE || !can_compare(part->comm))
        return;
    const struct deed *deed = history_find_tag(&coll_state(part->comm)->history, part->tag);
    if (deed)
        send_deed(part->comm, part->rank, deed);
}

static void ask_absent_members(const struct comm *comm)
{
    const struct long_wait *long_wait = can_compare(comm) ? long_wait_on_board(comm) : NULL;
    const struct board_wait *wait = long_wait ? long_wait->argument : NULL;
    for (int rank = 0; wait && rank < comm->size; rank++)
        if (rank != comm->rank && !board_has_posted(wait->board, rank, wait->round))
            send_note(comm, rank,
                      (struct note_body){.kind = NOTE_BEFORE, .number = coll_state(comm)->count});
}

void mismatch_ask_peers(void)
{
    pending_for_each(ask_about_part, NULL);
    uint32_t position = 0;
    for (const struct comm *comm; (comm = comms_next(&position));)
        ask_absent_members(comm);
}

static int take_untold(struct comm *comm, bool is_in_latest)
{
    struct history *history = &coll_state(comm)->history;
    const struct deed *deed = history_find(history, history->disputed_number);
    if (!history->is_untold)
        return 0;
    history->is_untold = false;
    return dispute_error(&history->dispute, deed ? deed->site : NULL,
                         !is_in_latest || history->disputed_number + 1 != coll_state(comm)->count);
}

NOINLINE int mismatch_review_after(struct comm *comm, int error)
{
    review(comm, MESSAGES_PER_GLANCE);
    return error ? error : take_untold(comm, true);
}

/* No call is left that could return the error, so where errors are returned it is printed. */
static void report(struct comm *comm, int error)
{
    if (error && comm->errhandler == errhandler_predefined(WEFT_ERRORS_RETURN))
        dispute_print(error);
    else if (error)
        errhandler_raise(OBJECT_COMM, &comm->object, current_call.name, error);
}

void mismatch_audit(struct comm *comm)
{
    if (!can_compare(comm))
        return;
    review(comm, SIZE_MAX);
    int error = take_untold(comm, false);
    if (!error && coll_state(comm)->board)
        error = board_audit(coll_state(comm)->board);
    report(comm, error);
}

/* The digests go last, as they name no call. */
void mismatch_audit_all(void)
{
    digests_take_in();
    uint32_t position = 0;
    for (struct comm *comm; (comm = comms_next(&position));)
        mismatch_audit(comm);
    report(object_find(OBJECT_COMM, WEFT_COMM_WORLD), digests_compare());
}

void mismatch_forget(struct history *history)
{
    while (history->notes)
        drop_note(&history->notes);
}
