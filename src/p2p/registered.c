#include "p2p/registered.h"

#include "base/counter.h"
#include "base/parameter.h"
#include "p2p/pinned.h"
#include "p2p/protocol.h"
#include "p2p/stream.h"

#include <stdlib.h>

enum { FRAME_BORROW = FRAME_FIRST_REGISTERED, FRAME_LEND, FRAME_RETURN };

/* How much may be out on one rail to one peer. */
enum { PIECES_PER_RAIL = 3, LOANS_PER_RAIL = 16 };

struct lend_header {
    uint64_t receive_id;
    int64_t offset;
    uint64_t address;
    uint8_t key[WEFT_REMOTE_KEY_SIZE];
    uint32_t size, rail;
};

struct return_header {
    uint64_t receive_id;
    int64_t offset;
    uint64_t taken; /* 0 asks for the piece in frames */
};

/* A range of an outbound transfer: still to be lent, or one piece that is. */
struct loan {
    struct list link;
    uint64_t send_id, receive_id;
    int64_t offset, size;
    int rail;
    struct registration *registration;
};

/* A piece that we have been lent. */
struct fetch {
    struct list link;
    struct ledger *ledger;
    uint64_t receive_id;
    int64_t offset;
    struct pinned_access access;
};

/* All that is under way with one peer. */
struct ledger {
    struct weft_peer *peer;
    struct task task;
    struct list asked, lent;       /* of struct loan */
    struct list waiting, fetching; /* of struct fetch */
    struct {
        int64_t bytes, count;
    } out[WEFT_RAIL_LIMIT];
};

static struct ledger **ledgers; /* by process number */
static int ledger_count;

static enum task_outcome advance(struct task *task);

static struct ledger *find_ledger(const struct weft_peer *peer)
{
    return peer->process < ledger_count ? ledgers[peer->process] : NULL;
}

/* NULL when memory has run out. */
static struct ledger *open_ledger(struct weft_peer *peer)
{
    if (peer->process >= ledger_count) {
        struct ledger **larger = reallocarray(ledgers, processes.count, sizeof(struct ledger *));
        if (!larger)
            return NULL;
        for (ledgers = larger; ledger_count < processes.count; ledger_count++)
            ledgers[ledger_count] = NULL;
    }
    struct ledger *ledger = ledgers[peer->process];
    if (!ledger && (ledger = malloc(sizeof *ledger))) {
        *ledger = (struct ledger){.peer = peer,
                                  .task.run = advance,
                                  .asked = LIST_EMPTY(ledger->asked),
                                  .lent = LIST_EMPTY(ledger->lent),
                                  .waiting = LIST_EMPTY(ledger->waiting),
                                  .fetching = LIST_EMPTY(ledger->fetching)};
        ledgers[peer->process] = ledger;
    }
    return ledger;
}

static char *bytes_at(const struct transfer *transfer, int64_t offset)
{
    return datatype_start(transfer->type, transfer->buffer) + offset;
}

static bool can_pin(const struct transfer *transfer, int64_t offset, int64_t size)
{
    return transfer && transfer != transfer->peer->following && size > 0 &&
           transfer_covers(transfer, offset, size) && transfer->type->contiguous &&
           (transfer->peer->rails[0]->traits & WEFT_NEEDS_REGISTRATION);
}

/* The sender's side. */

static int handle_borrow(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    const struct clearance *wanted = header;
    if (!can_pin(transfer_find(peer, wanted->send_id, true), wanted->offset, wanted->size))
        return wire_bad_frame(peer, "a request for memory that was not announced");
    struct ledger *ledger = open_ledger(peer);
    struct loan *loan = ledger ? malloc(sizeof *loan) : NULL;
    if (!loan)
        return fail_no_memory("a message in transit");
    *loan = (struct loan){.send_id = wanted->send_id,
                          .receive_id = wanted->receive_id,
                          .offset = wanted->offset,
                          .size = wanted->size};
    list_append(&ledger->asked, &loan->link);
    progress_defer(&ledger->task);
    return 0;
}

static int64_t piece_limit(const struct weft_endpoint *rail)
{
    return (int64_t)MIN((size_t)parameters.registration_piece, rail->remote_limit);
}

/* -1 if all are full. Among equals a piece keeps to one rail, where it may be pinned already. */
static int choose_rail(const struct ledger *ledger, int64_t offset)
{
    const struct weft_peer *peer = ledger->peer;
    int best = -1;
    for (int i = 0; i < peer->rail_count; i++) {
        int rail = (int)((offset / piece_limit(peer->rails[0]) + i) % peer->rail_count);
        if (ledger->out[rail].count < LOANS_PER_RAIL &&
            ledger->out[rail].bytes < PIECES_PER_RAIL * piece_limit(peer->rails[rail]) &&
            (best < 0 || ledger->out[rail].bytes < ledger->out[best].bytes))
            best = rail;
    }
    return best;
}

static int send_in_frames(struct transfer *transfer, const struct loan *piece)
{
    counters.unpinned_bytes += (uint64_t)piece->size;
    return stream_start(transfer, &(struct stream_range){BY_FRAMES, piece->receive_id, 0,
                                                         piece->offset, piece->size});
}

static int lend(struct ledger *ledger, struct transfer *transfer, const struct loan *piece)
{
    const char *start = bytes_at(transfer, piece->offset);
    struct loan *loan = malloc(sizeof *loan);
    struct registration *registration =
        loan ? pinned_acquire(ledger->peer->rails[piece->rail], start, piece->size, false) : NULL;
    if (!registration) {
        free(loan);
        return send_in_frames(transfer, piece);
    }
    *loan = *piece;
    loan->registration = registration;
    list_append(&ledger->lent, &loan->link);
    ledger->out[loan->rail].bytes += loan->size;
    ledger->out[loan->rail].count++;

    struct lend_header header = {.receive_id = loan->receive_id,
                                 .offset = loan->offset,
                                 .address = (uintptr_t)start,
                                 .size = (uint32_t)loan->size,
                                 .rail = (uint32_t)loan->rail};
    memcpy(header.key, pinned_key(registration), sizeof header.key);
    return wire_send(ledger->peer, FRAME_LEND, &header, NULL, 0);
}

/* Says whether there was a piece to lend, and room for it. */
static bool lend_next_piece(struct ledger *ledger)
{
    if (list_is_empty(&ledger->asked))
        return false;
    struct loan *rest = CONTAINER_OF(ledger->asked.next, struct loan, link);
    struct loan piece = *rest;
    piece.rail = choose_rail(ledger, piece.offset);
    if (piece.rail < 0)
        return false;
    piece.size = MIN(piece.size, piece_limit(ledger->peer->rails[piece.rail]));
    rest->offset += piece.size;
    rest->size -= piece.size;
    if (rest->size == 0)
        free(CONTAINER_OF(list_pop(&ledger->asked), struct loan, link));

    struct transfer *transfer = transfer_find(ledger->peer, piece.send_id, true);
    int error = transfer ? lend(ledger, transfer, &piece) : 0;
    if (error)
        wire_fail_peer(ledger->peer, error);
    return true;
}

static struct loan end_loan(struct ledger *ledger, struct loan *loan)
{
    struct loan ended = *loan;
    list_remove(&loan->link);
    free(loan);
    registration_release(ended.registration);
    ledger->out[ended.rail].bytes -= ended.size;
    ledger->out[ended.rail].count--;
    return ended;
}

static struct loan *find_loan(struct ledger *ledger, const struct return_header *returned)
{
    LIST_FOR_EACH (link, &ledger->lent) {
        struct loan *loan = CONTAINER_OF(link, struct loan, link);
        if (loan->receive_id == returned->receive_id && loan->offset == returned->offset)
            return loan;
    }
    return NULL;
}

static int handle_return(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    const struct return_header *returned = header;
    struct ledger *ledger = find_ledger(peer);
    struct loan *loan = ledger ? find_loan(ledger, returned) : NULL;
    struct transfer *transfer = loan ? transfer_find(peer, loan->send_id, true) : NULL;
    if (!transfer || !transfer_covers(transfer, loan->offset, loan->size))
        return wire_bad_frame(peer, "back memory that it was not lent");
    struct loan piece = end_loan(ledger, loan);
    if (!list_is_empty(&ledger->asked))
        progress_defer(&ledger->task);
    if (!returned->taken)
        return send_in_frames(transfer, &piece);
    transfer_account(transfer, piece.size);
    return 0;
}

/* The receiver's side. */

int registered_pull(struct transfer *transfer, uint64_t send_id)
{
    struct clearance wanted = {send_id, transfer->id, 0, transfer->room, 0};
    return wire_send(transfer->peer, FRAME_BORROW, &wanted, NULL, 0);
}

static void fetch_ended(struct pinned_access *access, bool succeeded)
{
    struct fetch *fetch = CONTAINER_OF(access, struct fetch, access);
    struct weft_peer *peer = fetch->ledger->peer;
    struct return_header header = {fetch->receive_id, fetch->offset, succeeded};
    int64_t size = (int64_t)access->size;
    list_remove(&fetch->link);
    free(fetch);

    struct transfer *transfer = transfer_find(peer, header.receive_id, false);
    int error = wire_send(peer, FRAME_RETURN, &header, NULL, 0);
    if (error) {
        wire_fail_peer(peer, error);
    } else if (succeeded && transfer) {
        counters.single_copy_bytes += (uint64_t)size;
        transfer_account(transfer, size);
    }
}

static int handle_lend(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    const struct lend_header *lent = header;
    struct transfer *transfer = transfer_find(peer, lent->receive_id, false);
    if (!can_pin(transfer, lent->offset, lent->size) || lent->rail >= (uint32_t)peer->rail_count)
        return wire_bad_frame(peer, "memory that was not asked for");
    struct ledger *ledger = open_ledger(peer);
    struct fetch *fetch = ledger ? malloc(sizeof *fetch) : NULL;
    if (!fetch)
        return fail_no_memory("a message in transit");
    *fetch = (struct fetch){.ledger = ledger,
                            .receive_id = lent->receive_id,
                            .offset = lent->offset,
                            .access = {.rail = peer->rails[lent->rail],
                                       .local = bytes_at(transfer, lent->offset),
                                       .remote = lent->address,
                                       .size = lent->size,
                                       .ended = fetch_ended}};
    memcpy(fetch->access.key, lent->key, sizeof lent->key);
    list_append(&ledger->waiting, &fetch->link);
    progress_defer(&ledger->task);
    return 0;
}

/* Says whether a rail took a piece. One that is busy does not hold the others up. */
static bool fetch_next_piece(struct ledger *ledger)
{
    LIST_FOR_EACH_SAFE (link, &ledger->waiting) {
        struct list *after = link->next;
        list_remove(link);
        list_append(&ledger->fetching, link);
        if (pinned_access_start(&CONTAINER_OF(link, struct fetch, link)->access))
            return true;
        list_remove(link);
        list_append(after, link);
    }
    return false;
}

/* Both sides. */

/* One piece a turn, as a provider may move the last one only while it is polled. */
static enum task_outcome advance(struct task *task)
{
    struct ledger *ledger = CONTAINER_OF(task, struct ledger, task);
    if (ledger->peer->error)
        return TASK_FINISHED;
    bool lent = lend_next_piece(ledger);
    if (fetch_next_piece(ledger) || lent)
        return TASK_ADVANCED;
    return list_is_empty(&ledger->waiting) ? TASK_FINISHED : TASK_STUCK;
}

static void abandon_fetches(struct list *fetches)
{
    while (!list_is_empty(fetches)) {
        struct fetch *fetch = CONTAINER_OF(list_pop(fetches), struct fetch, link);
        pinned_access_abandon(&fetch->access);
        free(fetch);
    }
}

static void close_ledger(int process)
{
    struct ledger *ledger = process < ledger_count ? ledgers[process] : NULL;
    if (!ledger)
        return;
    progress_withdraw(&ledger->task);
    while (!list_is_empty(&ledger->asked))
        free(CONTAINER_OF(list_pop(&ledger->asked), struct loan, link));
    LIST_FOR_EACH_SAFE (link, &ledger->lent)
        end_loan(ledger, CONTAINER_OF(link, struct loan, link));
    abandon_fetches(&ledger->waiting);
    abandon_fetches(&ledger->fetching);
    free(ledger);
    ledgers[process] = NULL;
}

static void peer_failed(struct weft_peer *peer)
{
    close_ledger(peer->process);
}

void registered_start(void)
{
    static struct failure_listener listener = {.peer_failed = peer_failed};
    wire_listen_for_failures(&listener);
    frame_handlers[FRAME_BORROW] =
        (struct frame_handler){.header_size = sizeof(struct clearance), .handle = handle_borrow};
    frame_handlers[FRAME_LEND] =
        (struct frame_handler){.header_size = sizeof(struct lend_header), .handle = handle_lend};
    frame_handlers[FRAME_RETURN] = (struct frame_handler){
        .header_size = sizeof(struct return_header), .handle = handle_return};
}

void registered_stop(void)
{
    for (int process = 0; process < ledger_count; process++)
        close_ledger(process);
    free(ledgers);
    ledgers = NULL;
    ledger_count = 0;
    registrations_clear();
}
