#include "p2p/rdma_pipeline.h"

#include "base/counter.h"
#include "base/parameter.h"
#include "p2p/protocol.h"
#include "p2p/rdma_access.h"
#include "p2p/rendezvous.h"

#include <stdlib.h>

/* Limits for one rail to one peer. A RETURN queues behind the puts under way, so the receiver has
 * to lend further ahead than the sender puts. */
enum { PIECES_LENT = 8, PIECES_PUT = 3, SHORT_PIECES = 16 };

struct lend_header {
    uint64_t send_id;
    int64_t offset;
    uint64_t address;
    uint8_t key[WEFT_REMOTE_KEY_SIZE];
    uint32_t size, rail;
};

struct return_header {
    uint64_t send_id;
    int64_t offset;
    uint64_t filled;
};

/* A range of an inbound transfer: still to be lent, or one piece that is. */
struct loan {
    struct list link;
    uint64_t send_id, receive_id;
    int64_t offset, size;
    int rail;
    struct registration *registration;
};

/* A piece that we have been lent, to fill from an outbound transfer. */
struct delivery {
    struct list link;
    struct ledger *ledger;
    uint64_t send_id;
    int64_t offset;
    int rail;
    bool filled;
    struct rdma_access access;
};

struct load {
    int64_t bytes, pieces;
};

/* All that is under way with one peer. */
struct ledger {
    struct weft_peer *peer;
    struct task task;
    struct list unlent, lent;                      /* of struct loan */
    struct list waiting[WEFT_RAIL_LIMIT], putting; /* of struct delivery */
    struct list returning[WEFT_RAIL_LIMIT];        /* of struct delivery */
    struct load on_loan[WEFT_RAIL_LIMIT], being_put[WEFT_RAIL_LIMIT];
    bool short_of_pins; /* lending waits until a piece comes back and frees some */
};

static struct ledger **ledgers; /* by process number */
static int ledger_count;

static enum task_outcome advance(struct task *task);

static struct ledger *find_ledger(int process)
{
    return process < ledger_count ? ledgers[process] : NULL;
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
                                  .unlent = LIST_EMPTY(ledger->unlent),
                                  .lent = LIST_EMPTY(ledger->lent),
                                  .putting = LIST_EMPTY(ledger->putting)};
        for (int rail = 0; rail < WEFT_RAIL_LIMIT; rail++) {
            list_init(&ledger->waiting[rail]);
            list_init(&ledger->returning[rail]);
        }
        ledgers[peer->process] = ledger;
    }
    return ledger;
}

static char *bytes_at(const struct transfer *transfer, int64_t offset)
{
    return datatype_start(transfer->type, transfer->buffer) + offset;
}

static int64_t piece_limit(const struct weft_endpoint *rail)
{
    /* Each piece costs two frames. With no pinning to hide, larger ones are measured to win. */
    size_t automatic = rail->traits & WEFT_REGISTERS_FREELY ? 2 * MIB : MIB;
    size_t chosen = (size_t)parameters.registration_piece;
    return (int64_t)MIN(chosen ? round_up(chosen, KIB) : automatic, rail->remote_limit);
}

static bool has_room(const struct load *load, const struct weft_endpoint *rail, int full_pieces)
{
    return load->pieces < SHORT_PIECES && load->bytes < full_pieces * piece_limit(rail);
}

static void add_load(struct load *load, int pieces, int64_t size)
{
    load->pieces += pieces;
    load->bytes += pieces * size;
}

/* The receiver's side. */

int registered_pull(struct transfer *transfer, uint64_t send_id)
{
    struct ledger *ledger = open_ledger(transfer->peer);
    struct loan *all = ledger ? malloc(sizeof *all) : NULL;
    if (!all)
        return fail_no_memory("a message in transit");
    *all = (struct loan){.send_id = send_id, .receive_id = transfer->id, .size = transfer->room};
    list_append(&ledger->unlent, &all->link);
    progress_defer(&ledger->task);
    return 0;
}

/* -1 if all are full. Among equals a piece keeps to one rail, where it may be pinned already. */
static int choose_rail(const struct ledger *ledger, int64_t offset)
{
    const struct weft_peer *peer = ledger->peer;
    int best = -1;
    for (int i = 0; i < peer->rail_count; i++) {
        int rail = (int)((offset / piece_limit(peer->rails[0]) + i) % peer->rail_count);
        if (has_room(&ledger->on_loan[rail], peer->rails[rail], PIECES_LENT) &&
            (best < 0 || ledger->on_loan[rail].bytes < ledger->on_loan[best].bytes))
            best = rail;
    }
    return best;
}

static int ask_for_frames(struct transfer *transfer, const struct loan *piece)
{
    counters.unpinned_bytes += (uint64_t)piece->size;
    return rendezvous_clear(transfer, piece->send_id, piece->offset, piece->size, 0);
}

static int lend(struct ledger *ledger, const struct transfer *transfer, const struct loan *piece)
{
    struct loan *loan = malloc(sizeof *loan);
    if (!loan) {
        registration_release(piece->registration);
        return fail_no_memory("a message in transit");
    }
    *loan = *piece;
    list_append(&ledger->lent, &loan->link);
    add_load(&ledger->on_loan[loan->rail], 1, loan->size);

    struct lend_header header = {.send_id = loan->send_id,
                                 .offset = loan->offset,
                                 .address = (uintptr_t)bytes_at(transfer, loan->offset),
                                 .size = (uint32_t)loan->size,
                                 .rail = (uint32_t)loan->rail};
    memcpy(header.key, pinned_key(loan->registration), sizeof header.key);
    return am_send(ledger->peer, AM_RDMA_CTS, &header, NULL, 0);
}

/* Says whether there was a piece to lend, and room for it. */
static bool lend_next_piece(struct ledger *ledger)
{
    if (list_is_empty(&ledger->unlent) || ledger->short_of_pins)
        return false;
    struct loan *rest = CONTAINER_OF(ledger->unlent.next, struct loan, link);
    struct loan piece = *rest;
    piece.rail = choose_rail(ledger, piece.offset);
    if (piece.rail < 0)
        return false;
    const struct weft_endpoint *rail = ledger->peer->rails[piece.rail];
    struct transfer *transfer = transfer_find(ledger->peer, piece.receive_id, false);
    if (!transfer) {
        peer_fail(ledger->peer, am_malformed(ledger->peer, "data that was not asked for"));
        return false;
    }
    piece.size = MIN(piece.size, piece_limit(rail));
    piece.registration =
        pinned_acquire(rail, bytes_at(transfer, piece.offset), piece.size, PIN_TO_RECEIVE);
    ledger->short_of_pins = !piece.registration && !list_is_empty(&ledger->lent);
    if (ledger->short_of_pins)
        return false;

    rest->offset += piece.size;
    rest->size -= piece.size;
    if (rest->size == 0)
        free(CONTAINER_OF(list_pop(&ledger->unlent), struct loan, link));
    int error =
        piece.registration ? lend(ledger, transfer, &piece) : ask_for_frames(transfer, &piece);
    if (error)
        peer_fail(ledger->peer, error);
    return true;
}

static struct loan end_loan(struct ledger *ledger, struct loan *loan)
{
    struct loan ended = *loan;
    list_remove(&loan->link);
    free(loan);
    registration_release(ended.registration);
    add_load(&ledger->on_loan[ended.rail], -1, ended.size);
    return ended;
}

static struct loan *find_loan(struct ledger *ledger, const struct return_header *returned)
{
    LIST_FOR_EACH (link, &ledger->lent) {
        struct loan *loan = CONTAINER_OF(link, struct loan, link);
        if (loan->send_id == returned->send_id && loan->offset == returned->offset)
            return loan;
    }
    return NULL;
}

static int handle_return(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    const struct return_header *returned = header;
    struct ledger *ledger = find_ledger(peer->process);
    struct loan *loan = ledger ? find_loan(ledger, returned) : NULL;
    struct transfer *transfer = loan ? transfer_find(peer, loan->receive_id, false) : NULL;
    if (!transfer || !transfer_covers(transfer, loan->offset, loan->size))
        return am_malformed(peer, "back memory that it was not lent");
    struct loan piece = end_loan(ledger, loan);
    ledger->short_of_pins = false;
    if (!list_is_empty(&ledger->unlent))
        progress_defer(&ledger->task);
    if (!returned->filled)
        return ask_for_frames(transfer, &piece);
    transfer_account(transfer, piece.size);
    return 0;
}

/* The sender's side. */

/* Says whether the rail took the RETURN of its first ended piece. On any other rail that could
 * overtake the data, as verbs ends a put before the peer can see it. */
static bool return_next_piece(struct ledger *ledger, int rail)
{
    struct delivery *next = CONTAINER_OF(ledger->returning[rail].next, struct delivery, link);
    struct return_header header = {next->send_id, next->offset, next->filled};
    if (!am_try_send(next->access.rail, AM_RDMA_FIN, &header, NULL, 0))
        return false;
    int64_t size = (int64_t)next->access.size;
    free(CONTAINER_OF(list_pop(&ledger->returning[rail]), struct delivery, link));
    struct transfer *transfer = transfer_find(ledger->peer, header.send_id, true);
    if (header.filled && transfer) {
        counters.single_copy_bytes += (uint64_t)size;
        transfer_account(transfer, size);
    }
    return true;
}

static void delivery_ended(struct rdma_access *access, bool succeeded)
{
    struct delivery *delivery = CONTAINER_OF(access, struct delivery, access);
    struct ledger *ledger = delivery->ledger;
    delivery->filled = succeeded;
    add_load(&ledger->being_put[delivery->rail], -1, (int64_t)access->size);
    list_remove(&delivery->link);
    list_append(&ledger->returning[delivery->rail], &delivery->link);
    progress_defer(&ledger->task);
}

static int handle_lend(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    const struct lend_header *lent = header;
    struct transfer *transfer = transfer_find(peer, lent->send_id, true);
    if (!transfer || lent->size == 0 || !transfer_covers(transfer, lent->offset, lent->size) ||
        !rendezvous_address(transfer) || lent->rail >= (uint32_t)peer->rail_count ||
        !(peer->rails[lent->rail]->traits & WEFT_NEEDS_REGISTRATION))
        return am_malformed(peer, "a place for data that was not announced");
    struct ledger *ledger = open_ledger(peer);
    struct delivery *delivery = ledger ? malloc(sizeof *delivery) : NULL;
    if (!delivery)
        return fail_no_memory("a message in transit");
    *delivery = (struct delivery){.ledger = ledger,
                                  .send_id = lent->send_id,
                                  .offset = lent->offset,
                                  .rail = (int)lent->rail,
                                  .access = {.rail = peer->rails[lent->rail],
                                             .put = true,
                                             .local = bytes_at(transfer, lent->offset),
                                             .remote = lent->address,
                                             .size = lent->size,
                                             .ended = delivery_ended}};
    memcpy(delivery->access.key, lent->key, sizeof lent->key);
    list_append(&ledger->waiting[lent->rail], &delivery->link);
    progress_defer(&ledger->task);
    return 0;
}

/* Says whether the rail took its first waiting piece. */
static bool put_next_piece(struct ledger *ledger, int rail)
{
    struct load *load = &ledger->being_put[rail];
    if (!has_room(load, ledger->peer->rails[rail], PIECES_PUT))
        return false;
    struct delivery *next = CONTAINER_OF(list_pop(&ledger->waiting[rail]), struct delivery, link);
    list_append(&ledger->putting, &next->link);
    add_load(load, 1, (int64_t)next->access.size);
    if (rdma_access_start(&next->access))
        return true;
    add_load(load, -1, (int64_t)next->access.size);
    list_remove(&next->link);
    list_append(ledger->waiting[rail].next, &next->link);
    return false;
}

/* Both sides. */

/* One piece a turn, as a provider may move the last one only while it is polled. */
static enum task_outcome advance(struct task *task)
{
    struct ledger *ledger = CONTAINER_OF(task, struct ledger, task);
    if (ledger->peer->error)
        return TASK_FINISHED;
    bool moved = lend_next_piece(ledger), waiting = false;
    for (int rail = 0; rail < ledger->peer->rail_count; rail++) {
        while (!list_is_empty(&ledger->returning[rail]) && return_next_piece(ledger, rail))
            moved = true;
        waiting |= !list_is_empty(&ledger->returning[rail]);
        if (!list_is_empty(&ledger->waiting[rail])) {
            moved |= put_next_piece(ledger, rail);
            waiting = true;
        }
    }
    return moved ? TASK_ADVANCED : waiting ? TASK_STUCK : TASK_FINISHED;
}

static void abandon_deliveries(struct list *deliveries)
{
    while (!list_is_empty(deliveries)) {
        struct delivery *delivery = CONTAINER_OF(list_pop(deliveries), struct delivery, link);
        rdma_access_abandon(&delivery->access);
        free(delivery);
    }
}

/* A peer that was given up may still be writing, so the key must not live on in the cache. */
static void revoke_loan(struct ledger *ledger, struct loan *loan)
{
    struct address_range range = loan->registration->range;
    registrations_clear_range((void *)range.start, range.end - range.start);
    end_loan(ledger, loan);
}

static void close_ledger(int process)
{
    struct ledger *ledger = find_ledger(process);
    if (!ledger)
        return;
    progress_withdraw(&ledger->task);
    while (!list_is_empty(&ledger->unlent))
        free(CONTAINER_OF(list_pop(&ledger->unlent), struct loan, link));
    LIST_FOR_EACH_SAFE (link, &ledger->lent)
        revoke_loan(ledger, CONTAINER_OF(link, struct loan, link));
    for (int rail = 0; rail < WEFT_RAIL_LIMIT; rail++) {
        abandon_deliveries(&ledger->waiting[rail]);
        abandon_deliveries(&ledger->returning[rail]);
    }
    abandon_deliveries(&ledger->putting);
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
    peer_listen_for_failures(&listener);
    am_handlers[AM_RDMA_CTS] =
        (struct am_handler){.header_size = sizeof(struct lend_header), .handle = handle_lend};
    am_handlers[AM_RDMA_FIN] =
        (struct am_handler){.header_size = sizeof(struct return_header), .handle = handle_return};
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
