/* Comparing the type signatures that the members give to a collective.
 *
 * Members tell each other in notes, for which nobody waits, so a collective synchronises no more
 * than it did. Where all blocks must be alike, notes go round a circle (circle.h). Where they may
 * differ, notes go wherever data does (errand.h). */
#include "bootstrap/bootstrap.h"
#include "objects/topology.h"
#include "tools/check/circle.h"
#include "tools/check/errand.h"
#include "tools/check/parts.h"

#include <limits.h>

struct comm_extension check_extension;

/* One member's part in one collective. */
struct part {
    struct comm *comm;
    struct site *site;
    enum collective_kind kind;
    int tag;
    struct blocks out, in;
};

static void tell(const struct part *part, int rank, int index)
{
    errand_tell(part->comm, rank, part->tag,
                note_of(part->site, part->kind, block_at(&part->out, index)));
}

static void expect(const struct part *part, int rank, int index)
{
    errand_expect(part->comm, rank, part->tag,
                  note_of(part->site, part->kind, block_at(&part->in, index)));
}

static void compare_own_blocks(const struct part *part)
{
    struct span out = block_at(&part->out, part->comm->rank);
    struct span in = block_at(&part->in, part->comm->rank);
    if (LIKELY(out.type == in.type && out.count == in.count))
        return;
    struct note given = note_of(part->site, part->kind, out);
    struct note expected = note_of(part->site, part->kind, in);
    notes_compare(this_job.rank, &given, &expected);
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

static bool has_equal_blocks(enum collective_kind kind)
{
    return kind == COLL_GATHER || kind == COLL_SCATTER || kind == COLL_ALLGATHER ||
           kind == COLL_ALLTOALL;
}

static NOINLINE void compare_blocks(const struct collective *call, struct comm *comm,
                                    struct site *site, uint32_t number)
{
    /* The program's own tags, which making a communicator uses here, are not negative. */
    int tag = INT_MIN + (int)(number % (1u << 30));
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
    if (!comm->inter)
        compare_own_blocks(&part);
    if (!comm->inter && has_equal_blocks(call->kind))
        circle_take_note(comm, number, note_of(site, call->kind, part.in.first));
    else if (call->kind == COLL_GATHERV || call->kind == COLL_SCATTERV || (rooted && comm->inter))
        meet_at_root(&part, call);
    else if (call->kind == COLL_ALLTOALLV)
        meet_everyone(&part, true, true);
    else
        meet_next(&part);
}

static void exchange_notes(const struct collective *call, struct comm *comm, struct site *site)
{
    uint32_t number = comm->extensions[check_extension.slot].number++;
    if (comm->inter || (!call->op && call->kind != COLL_BCAST)) {
        compare_blocks(call, comm, site, number);
        return;
    }
    struct span all = call->op ? operand_of(call, comm) : call->receive.first;
    circle_take_note(comm, number, note_of(site, call->kind, all));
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
    if (finding_is_wanted(FINDING_TYPES) && !comm->closed_channels &&
        !collective_is_refused(&call, comm))
        exchange_notes(&call, comm, site_here());
    return buffers_of(&call, comm);
}
