#include "tools/check/held_send.h"

#include "base/clock.h"
#include "base/parameter.h"
#include "bootstrap/bootstrap.h"
#include "progress/long_wait.h"
#include "tools/check/diagnostic.h"
#include "tools/check/sender_info.h"

#include <assert.h>
#include <stdlib.h>

static uint8_t ack_kind;

enum {
    TIMEOUT = 3,       /* seconds, roughly, for which a send is held in a program that polls */
    TIMEOUT_LIMIT = 3, /* after this many timeouts, a site's sends are no longer held */
    FIRST_CAPACITY = 16,
};

enum held_send_state {
    CLOSED,
    OPEN,
    RELEASED,  /* to end a deadlock */
    RELIED_ON, /* released, and the program has seen it complete */
};

struct held_send {
    uint32_t number;
    enum held_send_state state;
    int tag;
    int age; /* in seconds, roughly */
    bool blocking;
    struct request *request; /* while it is kept incomplete */
    struct check_site *site;
};

/* The held sends to one rank, by rising number. Those before `first` are closed. */
static struct held_send_queue {
    struct held_send *sends;
    size_t first, end, capacity;
} * queues;

static size_t held_requests;
static bool has_ever_released;

struct match_ack_header {
    uint32_t first, count;
    uint32_t received;
};

static struct {
    struct weft_peer *peer; /* NULL if no ack is waiting to be sent */
    struct match_ack_header header;
} unsent_ack;

static int32_t difference(uint32_t number, uint32_t other)
{
    return (int32_t)(number - other);
}

/* The position of the first held send whose number is not lower. */
static size_t seek(const struct held_send_queue *queue, uint32_t number)
{
    size_t low = queue->first, high = queue->end;
    if (low == high || LIKELY(queue->sends[low].number == number))
        return low;
    if (queue->sends[high - 1].number == number)
        return high - 1;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (difference(queue->sends[middle].number, number) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* NULL once it is closed. */
static struct held_send *find(struct held_send_id id)
{
    const struct held_send_queue *queue = &queues[id.peer->process];
    size_t position = seek(queue, id.number);
    if (position == queue->end)
        return NULL;
    struct held_send *held = &queue->sends[position];
    return held->number == id.number && held->state != CLOSED ? held : NULL;
}

static void complete_as(struct held_send *held, enum held_send_state state)
{
    struct request *request = held->request;
    held->request = NULL;
    held->state = state;
    if (request) {
        assert(held_requests > 0);
        held_requests--;
        request_complete(request, 0);
    }
}

static void trim(struct held_send_queue *queue)
{
    while (queue->first < queue->end && queue->sends[queue->first].state == CLOSED)
        queue->first++;
    if (queue->first == queue->end)
        queue->first = queue->end = 0;
}

static NOINLINE int make_room(struct held_send_queue *queue)
{
    size_t kept = 0;
    for (size_t position = queue->first; position < queue->end; position++)
        if (queue->sends[position].state != CLOSED)
            queue->sends[kept++] = queue->sends[position];
    queue->first = 0;
    queue->end = kept;
    if (2 * kept < queue->capacity)
        return 0;
    size_t capacity = MAX(2 * queue->capacity, FIRST_CAPACITY);
    struct held_send *sends = reallocarray(queue->sends, capacity, sizeof *sends);
    if (!sends)
        return fail_no_memory("checking");
    queue->sends = sends;
    queue->capacity = capacity;
    return 0;
}

bool held_send_is_wanted(const struct check_site *site)
{
    return site->timeouts < TIMEOUT_LIMIT && diagnostic_is_wanted(DIAGNOSTIC_BUFFERING);
}

int held_send_open(struct weft_peer *peer, struct check_site *site, int tag,
                   struct held_send_id *id)
{
    struct held_send_queue *queue = &queues[peer->process];
    assert(peer->process < this_job.size);
    if (UNLIKELY(queue->end == queue->capacity))
        TRY(make_room(queue));
    uint32_t number =
        peer->process == this_job.rank ? ++peer->next_metadata.number : peer->next_sequence;
    /* A send that failed has left its number to the next. */
    if (queue->end > queue->first && queue->sends[queue->end - 1].number == number)
        queue->end--;
    queue->sends[queue->end++] =
        (struct held_send){.number = number, .state = OPEN, .tag = tag, .site = site};
    *id = (struct held_send_id){peer, number};
    return 0;
}

static void keep_incomplete(struct held_send *held, struct request *request)
{
    assert(!held->request);
    request->complete = false;
    held->request = request;
    held_requests++;
}

void held_send_attach(struct held_send_id id, struct request *request)
{
    struct held_send *held = find(id);
    if (held)
        keep_incomplete(held, request);
}

void held_send_wait(struct held_send_id id)
{
    struct held_send *held = find(id);
    if (!held)
        return;
    struct request request;
    request_prepare(&request);
    held->blocking = true;
    keep_incomplete(held, &request);
    request_wait(&request);
}

static void mark_relied_on(struct held_send *held)
{
    assert(held->state == RELEASED);
    held->state = RELIED_ON;
    held->site->timeouts = TIMEOUT_LIMIT;
}

void held_send_seen_complete(struct held_send_id id)
{
    struct held_send *held = UNLIKELY(has_ever_released) ? find(id) : NULL;
    if (held && held->state == RELEASED)
        mark_relied_on(held);
}

void held_send_close(struct held_send_id id)
{
    struct held_send *held = find(id);
    if (held) {
        complete_as(held, CLOSED);
        trim(&queues[id.peer->process]);
    }
}

static void visit_held(void (*visit)(struct held_send *held))
{
    for (int rank = 0; rank < this_job.size && held_requests > 0; rank++)
        for (size_t position = queues[rank].first; position < queues[rank].end; position++)
            if (queues[rank].sends[position].request)
                visit(&queues[rank].sends[position]);
}

static void release(struct held_send *held)
{
    has_ever_released = true;
    complete_as(held, RELEASED);
    if (held->blocking)
        mark_relied_on(held);
}

static void time_out(struct held_send *held)
{
    held->site->timeouts += held->site->timeouts < TIMEOUT_LIMIT;
    complete_as(held, CLOSED);
}

static void release_all(bool stuck)
{
    visit_held(stuck ? release : time_out);
}

static int awaited_receiver(void)
{
    int receiver = -1;
    for (int rank = 0; rank < this_job.size && held_requests > 0; rank++) {
        for (size_t position = queues[rank].first; position < queues[rank].end; position++) {
            const struct held_send *held = &queues[rank].sends[position];
            if (held->request && (held->blocking || receiver < 0))
                receiver = rank;
        }
    }
    return receiver;
}

static void advance_age(struct held_send *held)
{
    if (held->age++ >= TIMEOUT)
        time_out(held);
}

void held_send_check_timeouts(void)
{
    static int64_t next_check;
    if (held_requests == 0 || clock_now() < next_check)
        return;
    next_check = clock_now() + SECOND;
    visit_held(advance_age);
}

static COLD void report(const struct held_send *held, int destination)
{
    struct check_diagnostic diagnostic;
    if (diagnostic_begin(&diagnostic, DIAGNOSTIC_BUFFERING, &held->site->location, NULL))
        diagnostic_report(
            &diagnostic,
            "rank %d's %s, to rank %d with tag %d, works only because it is buffered: "
            "the job deadlocks while the send waits for its receive, as a longer one "
            "would; post the receive first with MPI_Irecv, or use MPI_Sendrecv",
            this_job.rank, diagnostic.here, destination, held->tag);
}

static void apply_ack(int process, const struct match_ack_header *ack)
{
    struct held_send_queue *queue = &queues[process];
    for (size_t position = seek(queue, ack->first); position < queue->end; position++) {
        struct held_send *held = &queue->sends[position];
        if (held->number - ack->first >= ack->count)
            break;
        if (UNLIKELY(held->state == RELIED_ON) && ack->received)
            report(held, process);
        complete_as(held, CLOSED);
    }
    trim(queue);
}

static int handle_ack(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    if (peer->process >= this_job.size)
        return am_malformed(peer, "a match ack from another job");
    apply_ack(peer->process, header);
    return 0;
}

void match_acks_flush(void)
{
    struct weft_peer *peer = unsent_ack.peer;
    if (!peer)
        return;
    unsent_ack.peer = NULL;
    int error = am_send(peer, ack_kind, &unsent_ack.header, NULL, 0);
    if (UNLIKELY(error))
        peer_fail(peer, error);
}

static enum task_outcome flush_after_poll(struct task *task)
{
    (void)task;
    match_acks_flush();
    return TASK_FINISHED;
}

void match_ack_send(struct weft_peer *peer, uint32_t number, bool received)
{
    static struct task flusher = {.run = flush_after_poll};
    struct match_ack_header ack = {number, 1, received};
    if (peer->process == this_job.rank) {
        apply_ack(peer->process, &ack);
    } else if (unsent_ack.peer == peer && unsent_ack.header.received == received &&
               unsent_ack.header.first + unsent_ack.header.count == number) {
        unsent_ack.header.count++;
    } else {
        match_acks_flush();
        unsent_ack.peer = peer;
        unsent_ack.header = ack;
        progress_defer(&flusher);
    }
}

static void peer_failed(struct weft_peer *peer)
{
    if (peer->process >= this_job.size)
        return;
    struct held_send_queue *queue = &queues[peer->process];
    for (size_t position = queue->first; position < queue->end; position++)
        complete_as(&queue->sends[position], CLOSED);
    trim(queue);
}

void held_send_init(void)
{
    ack_kind = am_register((struct am_handler){.header_size = sizeof(struct match_ack_header),
                                               .handle = parameters.check ? handle_ack : NULL});
}

int held_send_start(void)
{
    static struct failure_listener listener = {.peer_failed = peer_failed};
    if (queues)
        return 0;
    if (!(queues = calloc(this_job.size, sizeof *queues)))
        return fail_no_memory("checking");
    peer_listen_for_failures(&listener);
    held_sends = (struct held_sends){awaited_receiver, release_all};
    return 0;
}
