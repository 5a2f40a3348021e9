/* Comparing the type signatures that the members give to a collective.
 *
 * Members tell each other in notes, for which nobody waits, so a collective synchronises no more
 * than it did. Where all blocks must be alike, a note to the next member is enough. Where they may
 * differ, notes go wherever data does. */
#include "boot/boot.h"
#include "check/parts.h"
#include "check/postmark.h"
#include "core/topology.h"
#include "p2p/p2p.h"

#include <inttypes.h>
#include <limits.h>

/* A collective on a board may never poll, so one does when so many notes are under way. */
enum { NOTES_BEFORE_POLL = 16 };

struct note {
    uint32_t postmark;
    int32_t kind;
    int64_t bytes;
};

/* A note that is being sent or awaited. It holds references to the communicator and the type. */
struct errand {
    struct request request;
    struct list link;
    struct note note;
    struct comm *comm;
    int process;
    /* Our own side of it. */
    struct site *site;
    enum collective_kind kind;
    struct span block;
    bool awaited;
};

/* One member's part in one collective. */
struct part {
    struct comm *comm;
    struct site *site;
    enum collective_kind kind;
    int tag;
    struct blocks out, in;
};

static struct pool pool = {.item_size = sizeof(struct errand), .initial = 32, .increment = 128};
static struct list running = LIST_EMPTY(running), finished = LIST_EMPTY(finished);
static size_t running_count;

/* Negative if it overflows, which the collective refuses. */
static int64_t bytes_of(struct span span)
{
    int64_t bytes;
    return __builtin_mul_overflow(span.count, span.type->size, &bytes) ? -1 : bytes;
}

static void compare(int process, const struct postmark *theirs, int64_t their_bytes,
                    const struct site *site, struct span ours)
{
    int64_t bytes = bytes_of(ours);
    struct finding finding;
    if (bytes < 0 || their_bytes < 0 ||
        LIKELY(bytes == their_bytes && signature_agrees(&theirs->unit, ours.type, bytes)) ||
        !finding_begin(&finding, FINDING_TYPES, &site->place, &theirs->place))
        return;
    char text[UNIT_TEXT_SIZE];
    finding_report(&finding,
                   "rank %d gives %" PRId64 " x %s to %s, but rank %d expects %" PRId64
                   " x %s in %s; make the counts and basic types agree exactly",
                   process, their_bytes / MAX(theirs->unit.size, 1), theirs->unit_text,
                   finding.there, boot_job.rank, bytes / MAX(unit_type(ours.type)->size, 1),
                   unit_describe(ours.type, text), finding.here);
}

/* Not in the completion itself, where the last reference to a communicator must not go. */
static enum task_outcome free_finished(struct task *task)
{
    (void)task;
    while (!list_is_empty(&finished)) {
        struct errand *errand = CONTAINER_OF(list_pop(&finished), struct errand, link);
        datatype_release(errand->block.type);
        comm_release(errand->comm);
        pool_give(&pool, errand);
    }
    return TASK_FINISHED;
}

static struct task sweeper = {.run = free_finished, .calls_program = true};

/* Ranks that disagree on the kind of collective hear of that from the collective itself. */
static void errand_ended(struct request *request)
{
    struct errand *errand = CONTAINER_OF(request, struct errand, request);
    const struct note *note = &errand->note;
    if (errand->awaited && !request->status.error && request->status.bytes == sizeof *note &&
        note->kind == (int32_t)errand->kind) {
        const struct postmark *theirs = postmark_of(errand->process, note->postmark);
        if (theirs)
            compare(errand->process, theirs, note->bytes, errand->site, errand->block);
    }
    list_remove(&errand->link);
    running_count--;
    list_append(&finished, &errand->link);
    progress_defer(&sweeper);
}

/* NULL for a partner that does not check, or without memory. */
static struct errand *errand_create(const struct part *part, int rank, struct span block)
{
    int process = rank < 0 ? INT_MAX : group_process(part->comm->remote_group, rank);
    struct errand *errand = process < boot_job.size ? pool_take(&pool) : NULL;
    if (!errand)
        return NULL;
    request_prepare(&errand->request);
    errand->request.on_complete = errand_ended;
    errand->comm = part->comm;
    errand->process = process;
    errand->site = part->site;
    errand->kind = part->kind;
    errand->block = block;
    comm_retain(part->comm);
    datatype_retain(block.type);
    list_append(&running, &errand->link);
    running_count++;
    return errand;
}

static int send_note(const struct part *part, int rank, struct errand *errand)
{
    struct weft_peer *peer;
    const struct postmark *postmark = postmark_for(part->site, errand->block.type, false);
    if (!postmark)
        return WEFT_ERR_NO_MEM;
    TRY(peer_get(errand->process, &peer));
    TRY(postmark_define(peer, postmark));
    errand->note = (struct note){postmark->id, part->kind, bytes_of(errand->block)};
    return p2p_start_send(&errand->note, sizeof errand->note, datatype_predefined(WEFT_BYTE), rank,
                          part->tag, part->comm, CHANNEL_INTERNAL, SEND_MORE, &errand->request);
}

/* A note that fails costs only its comparison. */
static void tell(const struct part *part, int rank, int index)
{
    struct errand *errand = errand_create(part, rank, block_at(&part->out, index));
    if (!errand)
        return;
    errand->awaited = false;
    if (send_note(part, rank, errand) != 0)
        errand_ended(&errand->request);
}

static void expect(const struct part *part, int rank, int index)
{
    struct errand *errand = errand_create(part, rank, block_at(&part->in, index));
    if (!errand)
        return;
    errand->awaited = true;
    if (p2p_start_receive(&errand->note, sizeof errand->note, datatype_predefined(WEFT_BYTE), rank,
                          part->tag, part->comm, CHANNEL_INTERNAL, &errand->request) != 0)
        errand_ended(&errand->request);
}

static void compare_own_blocks(const struct part *part)
{
    struct span out = block_at(&part->out, part->comm->rank);
    struct span in = block_at(&part->in, part->comm->rank);
    if (LIKELY(out.type == in.type && out.count == in.count))
        return;
    const struct postmark *postmark = postmark_for(part->site, out.type, false);
    if (postmark)
        compare(boot_job.rank, postmark, bytes_of(out), part->site, in);
}

static void meet_everyone(const struct part *part, bool tells, bool expects)
{
    const struct comm *comm = part->comm;
    for (int rank = 0; rank < comm->remote_size; rank++) {
        bool is_other = comm->inter || rank != comm->rank;
        if (is_other && tells)
            tell(part, rank, rank);
        if (is_other && expects)
            expect(part, rank, rank);
    }
}

static bool flows_from_root(enum collective_kind kind)
{
    return kind == COLL_BCAST || kind == COLL_SCATTER || kind == COLL_SCATTERV;
}

static bool flows_to_root(enum collective_kind kind)
{
    return kind == COLL_REDUCE || kind == COLL_GATHER || kind == COLL_GATHERV;
}

static bool is_root(const struct collective *call, const struct comm *comm)
{
    return call->root == (comm->inter ? WEFT_ROOT : comm->rank);
}

static void meet_at_root(const struct part *part, const struct collective *call)
{
    bool outwards = flows_from_root(call->kind);
    if (is_root(call, part->comm))
        meet_everyone(part, outwards, !outwards);
    else if (outwards)
        expect(part, call->root, 0);
    else
        tell(part, call->root, 0);
}

/* Notes between two ranks keep their order, which is that of the receiver's blocks. */
static void meet_neighbours(const struct part *part, const struct topology *topology)
{
    for (int i = 0; i < topology->destination_count; i++) {
        int index = topology->kind == WEFT_CART ? i ^ 1 : i;
        tell(part, topology->destinations[index], index);
    }
    for (int i = 0; i < topology->source_count; i++)
        expect(part, topology->sources[i], i);
}

static void meet_next(const struct part *part)
{
    const struct comm *comm = part->comm;
    if (comm->inter) {
        for (int rank = comm->rank; rank < comm->remote_size; rank += comm->size)
            tell(part, rank, rank);
        expect(part, comm->rank % comm->remote_size, comm->rank % comm->remote_size);
    } else if (comm->size > 1) {
        int next = comm->rank + 1 < comm->size ? comm->rank + 1 : 0;
        int previous = (comm->rank > 0 ? comm->rank : comm->size) - 1;
        tell(part, next, next);
        expect(part, previous, previous);
    }
}

static bool is_given(const struct blocks *blocks)
{
    return (blocks->first.type || blocks->types) && !span_is_in_place(blocks->first);
}

static struct blocks all_like(struct span span)
{
    return (struct blocks){.first = span, .repeated = true};
}

/* All that a member contributes to a reduction. */
static struct span operand_of(const struct collective *call, const struct comm *comm)
{
    struct span operand = call->send.first;
    if (call->kind != COLL_REDUCE_SCATTER)
        return operand;
    operand.count = 0;
    for (int rank = 0; rank < comm->size; rank++)
        operand.count += call->receive.counts ? call->receive.counts[rank] : call->send.first.count;
    return operand;
}

/* A member that has only one side stands for the other with it. */
static void choose_blocks(struct part *part, const struct collective *call)
{
    part->out = call->send;
    part->in = call->receive;
    if (call->op)
        part->out = part->in = all_like(operand_of(call, part->comm));
    else if (!is_given(&call->receive))
        part->in = call->send;
    else if (!is_given(&call->send))
        part->out = call->kind == COLL_ALLGATHERV
                        ? all_like(block_at(&call->receive, part->comm->rank))
                        : call->receive;
}

static void exchange_notes(const struct collective *call, struct comm *comm, struct site *site)
{
    /* The program's own tags, which making a communicator uses here, are not negative. */
    int tag = INT_MIN + (int)(comm->checked_collectives++ % (1u << 30));
    struct part part = {.comm = comm, .site = site, .kind = call->kind, .tag = tag};
    bool rooted = flows_from_root(call->kind) || flows_to_root(call->kind);
    if (call->kind == COLL_NEIGHBOR) {
        part.out = call->send;
        part.in = call->receive;
        meet_neighbours(&part, comm->topology);
        return;
    }
    if (rooted && call->root == WEFT_PROC_NULL)
        return;
    choose_blocks(&part, call);
    if (!comm->inter && !call->op)
        compare_own_blocks(&part);
    if (call->kind == COLL_GATHERV || call->kind == COLL_SCATTERV || (rooted && comm->inter))
        meet_at_root(&part, call);
    else if (call->kind == COLL_ALLTOALLV)
        meet_everyone(&part, true, true);
    else
        meet_next(&part);
}

/* The buffer as one span. Blocks at displacements are not one, and are left out. */
static struct span whole(const struct blocks *blocks, int64_t block_count)
{
    struct span span = blocks->first;
    if (blocks->counts || !is_given(blocks) ||
        __builtin_mul_overflow(span.count, blocks->repeated ? 1 : block_count, &span.count))
        span.type = NULL;
    return span;
}

static struct intent buffers_of(const struct collective *call, const struct comm *comm)
{
    struct intent intent = {0};
    bool root = is_root(call, comm);
    int64_t block_count = call->op || call->kind == COLL_BCAST ? 1 : comm->remote_size;
    if (call->kind == COLL_NEIGHBOR) /* which leaves the blocks of absent neighbours alone */
        return intent;
    intent.sent = whole(&call->send, block_count);
    intent.received = whole(&call->receive, block_count);
    if (call->kind == COLL_REDUCE_SCATTER && intent.sent.type)
        intent.sent = operand_of(call, comm);
    if (call->kind == COLL_BCAST && root)
        intent.sent = intent.received;
    if ((call->kind == COLL_BCAST && root) || (call->kind == COLL_REDUCE && !root) ||
        (call->kind == COLL_EXSCAN && comm->rank == 0))
        intent.received.type = NULL;
    if (call->kind == COLL_REDUCE && call->root == WEFT_ROOT)
        intent.sent.type = NULL;
    return intent;
}

struct intent check_collective(struct collective call, struct comm *comm)
{
    if (UNLIKELY(running_count >= NOTES_BEFORE_POLL))
        progress_poll(false);
    if (finding_is_wanted(FINDING_TYPES) && !collective_is_refused(&call, comm))
        exchange_notes(&call, comm, site_here());
    return buffers_of(&call, comm);
}

void agreements_stop(void)
{
    LIST_FOR_EACH_SAFE (link, &running) {
        struct errand *errand = CONTAINER_OF(link, struct errand, link);
        if (errand->awaited)
            p2p_cancel_receive(&errand->request);
    }
    free_finished(&sweeper);
}
