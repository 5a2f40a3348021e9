#include "tools/check/hold.h"

#include "base/clock.h"
#include "base/parameter.h"
#include "bootstrap/bootstrap.h"
#include "progress/long_wait.h"
#include "tools/check/finding.h"
#include "tools/check/postmark.h"

#include <stdlib.h>

static uint8_t receipt_kind;

enum {
    PATIENCE = 3,     /* seconds, roughly, for which a send is held in a program that polls */
    STRIKE_LIMIT = 3, /* times that a site's sends are let go in vain before they are not held */
    FIRST_CAPACITY = 16,
};

enum hold_state {
    CLOSED,
    OPEN,
    LET_GO, /* to end a deadlock */
    BLAMED, /* and then the program went past it */
};

struct hold {
    uint32_t number;
    enum hold_state state;
    int tag;
    int age; /* in reviews */
    bool blocking;
    struct request *request; /* while it is kept incomplete */
    struct site *site;
};

/* The holds towards one rank, by rising number. Those before `first` are closed. */
static struct ledger {
    struct hold *holds;
    size_t first, end, capacity;
} * ledgers;

static size_t held_requests;
static bool has_ever_let_go;

struct receipt_header {
    uint32_t first, count;
    uint32_t received;
};

static struct {
    struct weft_peer *peer; /* NULL if none is owed */
    struct receipt_header header;
} owed;

static int32_t lead_of(uint32_t number, uint32_t other)
{
    return (int32_t)(number - other);
}

/* The position of the first hold whose number is not lower. */
static size_t seek(const struct ledger *ledger, uint32_t number)
{
    size_t low = ledger->first, high = ledger->end;
    if (low == high || LIKELY(ledger->holds[low].number == number))
        return low;
    if (ledger->holds[high - 1].number == number)
        return high - 1;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (lead_of(ledger->holds[middle].number, number) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* NULL once it is closed. */
static struct hold *find(struct hold_name name)
{
    const struct ledger *ledger = &ledgers[name.peer->process];
    size_t position = seek(ledger, name.number);
    if (position == ledger->end)
        return NULL;
    struct hold *hold = &ledger->holds[position];
    return hold->number == name.number && hold->state != CLOSED ? hold : NULL;
}

static void release(struct hold *hold, enum hold_state state)
{
    struct request *request = hold->request;
    hold->request = NULL;
    hold->state = state;
    if (request) {
        held_requests--;
        request_complete(request, 0);
    }
}

static void trim(struct ledger *ledger)
{
    while (ledger->first < ledger->end && ledger->holds[ledger->first].state == CLOSED)
        ledger->first++;
    if (ledger->first == ledger->end)
        ledger->first = ledger->end = 0;
}

static NOINLINE int make_room(struct ledger *ledger)
{
    size_t kept = 0;
    for (size_t position = ledger->first; position < ledger->end; position++)
        if (ledger->holds[position].state != CLOSED)
            ledger->holds[kept++] = ledger->holds[position];
    ledger->first = 0;
    ledger->end = kept;
    if (2 * kept < ledger->capacity)
        return 0;
    size_t capacity = MAX(2 * ledger->capacity, FIRST_CAPACITY);
    struct hold *holds = reallocarray(ledger->holds, capacity, sizeof *holds);
    if (!holds)
        return fail_no_memory("checking");
    ledger->holds = holds;
    ledger->capacity = capacity;
    return 0;
}

bool hold_is_due(const struct site *site)
{
    return site->strikes < STRIKE_LIMIT && finding_is_wanted(FINDING_BUFFERING);
}

int hold_open(struct weft_peer *peer, struct site *site, int tag, struct hold_name *name)
{
    struct ledger *ledger = &ledgers[peer->process];
    if (UNLIKELY(ledger->end == ledger->capacity))
        TRY(make_room(ledger));
    uint32_t number = peer->process == this_job.rank ? ++peer->stamp.number : peer->next_sequence;
    /* A send that failed has left its number to the next. */
    if (ledger->end > ledger->first && ledger->holds[ledger->end - 1].number == number)
        ledger->end--;
    ledger->holds[ledger->end++] =
        (struct hold){.number = number, .state = OPEN, .tag = tag, .site = site};
    *name = (struct hold_name){peer, number};
    return 0;
}

static void keep_incomplete(struct hold *hold, struct request *request)
{
    request->complete = false;
    hold->request = request;
    held_requests++;
}

void hold_request(struct hold_name name, struct request *request)
{
    struct hold *hold = find(name);
    if (hold)
        keep_incomplete(hold, request);
}

void hold_await(struct hold_name name)
{
    struct hold *hold = find(name);
    if (!hold)
        return;
    struct request request;
    request_prepare(&request);
    hold->blocking = true;
    keep_incomplete(hold, &request);
    request_wait(&request);
}

static void blame(struct hold *hold)
{
    hold->state = BLAMED;
    hold->site->strikes = STRIKE_LIMIT;
}

void hold_pass(struct hold_name name)
{
    struct hold *hold = UNLIKELY(has_ever_let_go) ? find(name) : NULL;
    if (hold && hold->state == LET_GO)
        blame(hold);
}

void hold_close(struct hold_name name)
{
    struct hold *hold = find(name);
    if (hold) {
        release(hold, CLOSED);
        trim(&ledgers[name.peer->process]);
    }
}

static void visit_held(void (*visit)(struct hold *hold))
{
    for (int rank = 0; rank < this_job.size && held_requests > 0; rank++)
        for (size_t position = ledgers[rank].first; position < ledgers[rank].end; position++)
            if (ledgers[rank].holds[position].request)
                visit(&ledgers[rank].holds[position]);
}

static void let_go(struct hold *hold)
{
    has_ever_let_go = true;
    release(hold, LET_GO);
    if (hold->blocking)
        blame(hold);
}

static void give_up(struct hold *hold)
{
    hold->site->strikes += hold->site->strikes < STRIKE_LIMIT;
    release(hold, CLOSED);
}

static void let_all_go(bool stuck)
{
    visit_held(stuck ? let_go : give_up);
}

static int awaited_receiver(void)
{
    int receiver = -1;
    for (int rank = 0; rank < this_job.size && held_requests > 0; rank++) {
        for (size_t position = ledgers[rank].first; position < ledgers[rank].end; position++) {
            const struct hold *hold = &ledgers[rank].holds[position];
            if (hold->request && (hold->blocking || receiver < 0))
                receiver = rank;
        }
    }
    return receiver;
}

static void grow_older(struct hold *hold)
{
    if (hold->age++ >= PATIENCE)
        give_up(hold);
}

void holds_review(void)
{
    static int64_t due;
    if (held_requests == 0 || clock_now() < due)
        return;
    due = clock_now() + SECOND;
    visit_held(grow_older);
}

static COLD void report(const struct hold *hold, int destination)
{
    struct finding finding;
    if (finding_begin(&finding, FINDING_BUFFERING, &hold->site->place, NULL))
        finding_report(&finding,
                       "rank %d's %s, to rank %d with tag %d, works only because it is buffered: "
                       "the job deadlocks while the send waits for its receive, as a longer one "
                       "would; post the receive first with MPI_Irecv, or use MPI_Sendrecv",
                       this_job.rank, finding.here, destination, hold->tag);
}

static void take_receipt(int process, const struct receipt_header *receipt)
{
    struct ledger *ledger = &ledgers[process];
    for (size_t position = seek(ledger, receipt->first); position < ledger->end; position++) {
        struct hold *hold = &ledger->holds[position];
        if (hold->number - receipt->first >= receipt->count)
            break;
        if (UNLIKELY(hold->state == BLAMED) && receipt->received)
            report(hold, process);
        release(hold, CLOSED);
    }
    trim(ledger);
}

static int handle_receipt(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    if (peer->process >= this_job.size)
        return am_malformed(peer, "a receipt from another job");
    take_receipt(peer->process, header);
    return 0;
}

void receipts_flush(void)
{
    struct weft_peer *peer = owed.peer;
    if (!peer)
        return;
    owed.peer = NULL;
    int error = am_send(peer, receipt_kind, &owed.header, NULL, 0);
    if (UNLIKELY(error))
        peer_fail(peer, error);
}

static enum task_outcome flush_after_poll(struct task *task)
{
    (void)task;
    receipts_flush();
    return TASK_FINISHED;
}

void receipt_give(struct weft_peer *peer, uint32_t number, bool received)
{
    static struct task flusher = {.run = flush_after_poll};
    struct receipt_header receipt = {number, 1, received};
    if (peer->process == this_job.rank) {
        take_receipt(peer->process, &receipt);
    } else if (owed.peer == peer && owed.header.received == received &&
               owed.header.first + owed.header.count == number) {
        owed.header.count++;
    } else {
        receipts_flush();
        owed.peer = peer;
        owed.header = receipt;
        progress_defer(&flusher);
    }
}

static void peer_failed(struct weft_peer *peer)
{
    if (peer->process >= this_job.size)
        return;
    struct ledger *ledger = &ledgers[peer->process];
    for (size_t position = ledger->first; position < ledger->end; position++)
        release(&ledger->holds[position], CLOSED);
    trim(ledger);
}

void holds_init(void)
{
    receipt_kind =
        am_register((struct am_handler){.header_size = sizeof(struct receipt_header),
                                        .handle = parameters.check ? handle_receipt : NULL});
}

int holds_start(void)
{
    static struct failure_listener listener = {.peer_failed = peer_failed};
    if (ledgers)
        return 0;
    if (!(ledgers = calloc(this_job.size, sizeof *ledgers)))
        return fail_no_memory("checking");
    peer_listen_for_failures(&listener);
    held_sends = (struct held_sends){awaited_receiver, let_all_go};
    return 0;
}
