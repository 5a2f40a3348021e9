/* Checks that the members of a collective give matching type signatures.
 *
 * Members send each other block signatures (block_signature.h) and never wait for them, so a
 * collective synchronises no more than it does unchecked. Where all blocks must be alike,
 * signatures go round a ring (signature_ring.h). Where they may differ, they go wherever data does
 * (signature_exchange.h). */
#include "bootstrap/bootstrap.h"
#include "objects/topology.h"
#include "tools/check/buffers.h"
#include "tools/check/internal.h"
#include "tools/check/signature_exchange.h"
#include "tools/check/signature_ring.h"

#include <limits.h>

struct comm_extension check_extension;

/* One member's side of one collective. */
struct collective_side {
    struct comm *comm;
    struct check_site *site;
    enum collective_kind kind;
    int tag;
    struct span_blocks out, in;
};

static void send_signature(const struct collective_side *side, int rank, int index)
{
    signature_exchange_send(
        side->comm, rank, side->tag,
        block_signature_of(side->site, side->kind, block_at(&side->out, index)));
}

static void expect_signature(const struct collective_side *side, int rank, int index)
{
    signature_exchange_expect(
        side->comm, rank, side->tag,
        block_signature_of(side->site, side->kind, block_at(&side->in, index)));
}

static void compare_own_blocks(const struct collective_side *side)
{
    struct span out = block_at(&side->out, side->comm->rank);
    struct span in = block_at(&side->in, side->comm->rank);
    if (LIKELY(out.type == in.type && out.count == in.count))
        return;
    struct block_signature given = block_signature_of(side->site, side->kind, out);
    struct block_signature expected = block_signature_of(side->site, side->kind, in);
    block_signatures_compare(this_job.rank, &given, &expected);
}

static void exchange_with_all(const struct collective_side *side, bool sends, bool expects)
{
    const struct comm *comm = side->comm;
    for (int rank = 0; rank < comm->remote_size; rank++) {
        bool is_other = comm->inter || rank != comm->rank;
        if (is_other && sends)
            send_signature(side, rank, rank);
        if (is_other && expects)
            expect_signature(side, rank, rank);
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

static void exchange_with_root(const struct collective_side *side, const struct collective *call)
{
    bool outwards = flows_from_root(call->kind);
    if (is_root(call, side->comm))
        exchange_with_all(side, outwards, !outwards);
    else if (outwards)
        expect_signature(side, call->root, 0);
    else
        send_signature(side, call->root, 0);
}

/* Signatures between two ranks keep their order, which is that of the receiver's blocks. */
static void exchange_with_neighbours(const struct collective_side *side,
                                     const struct comm_topology *topology)
{
    for (int i = 0; i < topology->destination_count; i++) {
        int index = topology->kind == WEFT_CART ? i ^ 1 : i;
        send_signature(side, topology->destinations[index], index);
    }
    for (int i = 0; i < topology->source_count; i++)
        expect_signature(side, topology->sources[i], i);
}

static void exchange_with_next(const struct collective_side *side)
{
    const struct comm *comm = side->comm;
    if (comm->inter) {
        for (int rank = comm->rank; rank < comm->remote_size; rank += comm->size)
            send_signature(side, rank, rank);
        expect_signature(side, comm->rank % comm->remote_size, comm->rank % comm->remote_size);
    } else if (comm->size > 1) {
        int next = comm->rank + 1 < comm->size ? comm->rank + 1 : 0;
        int previous = (comm->rank > 0 ? comm->rank : comm->size) - 1;
        send_signature(side, next, next);
        expect_signature(side, previous, previous);
    }
}

static bool is_given(const struct span_blocks *blocks)
{
    return (blocks->first.type || blocks->types) && !span_is_in_place(blocks->first);
}

static struct span_blocks all_like(struct span span)
{
    return (struct span_blocks){.first = span, .repeated = true};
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

/* A member that only sends, or only receives, uses that buffer's blocks for both sides. */
static void choose_blocks(struct collective_side *side, const struct collective *call)
{
    side->out = call->send;
    side->in = call->receive;
    if (call->op)
        side->out = side->in = all_like(operand_of(call, side->comm));
    else if (!is_given(&call->receive))
        side->in = call->send;
    else if (!is_given(&call->send))
        side->out = call->kind == COLL_ALLGATHERV
                        ? all_like(block_at(&call->receive, side->comm->rank))
                        : call->receive;
}

static bool has_equal_blocks(enum collective_kind kind)
{
    return kind == COLL_GATHER || kind == COLL_SCATTER || kind == COLL_ALLGATHER ||
           kind == COLL_ALLTOALL;
}

static NOINLINE void compare_blocks(const struct collective *call, struct comm *comm,
                                    struct check_site *site, uint32_t number)
{
    /* Communicator creation uses the program's tags on this channel, and those are not negative. */
    int tag = INT_MIN + (int)(number % (1u << 30));
    struct collective_side side = {.comm = comm, .site = site, .kind = call->kind, .tag = tag};
    bool rooted = flows_from_root(call->kind) || flows_to_root(call->kind);
    if (call->kind == COLL_NEIGHBOR) {
        side.out = call->send;
        side.in = call->receive;
        exchange_with_neighbours(&side, comm->topology);
        return;
    }
    if (rooted && call->root == WEFT_PROC_NULL)
        return;
    choose_blocks(&side, call);
    if (!comm->inter)
        compare_own_blocks(&side);
    if (!comm->inter && has_equal_blocks(call->kind))
        signature_ring_compare(comm, number, block_signature_of(site, call->kind, side.in.first));
    else if (call->kind == COLL_GATHERV || call->kind == COLL_SCATTERV || (rooted && comm->inter))
        exchange_with_root(&side, call);
    else if (call->kind == COLL_ALLTOALLV)
        exchange_with_all(&side, true, true);
    else
        exchange_with_next(&side);
}

static void exchange_signatures(const struct collective *call, struct comm *comm,
                                struct check_site *site)
{
    uint32_t number = comm->extensions[check_extension.slot].number++;
    if (comm->inter || (!call->op && call->kind != COLL_BCAST)) {
        compare_blocks(call, comm, site, number);
        return;
    }
    struct span all = call->op ? operand_of(call, comm) : call->receive.first;
    signature_ring_compare(comm, number, block_signature_of(site, call->kind, all));
}

/* The buffer as one span. Blocks at displacements are not one, and are left out. */
static void whole(const struct span_blocks *blocks, int64_t block_count, struct span *span)
{
    copy_span(span, &blocks->first);
    if (blocks->counts || !is_given(blocks) ||
        __builtin_mul_overflow(span->count, blocks->repeated ? 1 : block_count, &span->count))
        span->type = NULL;
}

static void find_buffers(const struct collective *call, const struct comm *comm,
                         struct checked_operation *operation)
{
    bool root = is_root(call, comm);
    int64_t block_count = call->op || call->kind == COLL_BCAST ? 1 : comm->remote_size;
    whole(call->kind == COLL_BCAST && root ? &call->receive : &call->send, block_count,
          &operation->sent);
    whole(&call->receive, block_count, &operation->received);
    if (call->kind == COLL_REDUCE_SCATTER && operation->sent.type)
        operation->sent = operand_of(call, comm);
    if ((call->kind == COLL_BCAST && root) || (call->kind == COLL_REDUCE && !root) ||
        (call->kind == COLL_EXSCAN && comm->rank == 0))
        operation->received.type = NULL;
    if (call->kind == COLL_REDUCE && call->root == WEFT_ROOT)
        operation->sent.type = NULL;
    if (call->kind == COLL_NEIGHBOR) /* which leaves the blocks of absent neighbours alone */
        operation->sent.type = operation->received.type = NULL;
}

/* `partners` may be NULL. */
static void check_blocks(const struct span_blocks *blocks, int count, const int *partners,
                         struct check_site *site, enum buffer_role role)
{
    enum { MOST_BLOCKS = 4 }; /* the last are the likeliest to run past the end */
    for (int index = count, left = MOST_BLOCKS; is_given(blocks) && index-- > 0 && left > 0;) {
        struct span block = block_at(blocks, index);
        if (block.count > 0 && (!partners || partners[index] != WEFT_PROC_NULL)) {
            buffer_examine(site, &block, role);
            left--;
        }
    }
}

/* For the buffers that find_buffers leaves out. */
static NOINLINE void check_separate_blocks(const struct collective *call, const struct comm *comm,
                                           struct check_site *site)
{
    const struct comm_topology *topology = comm->topology;
    if (call->kind == COLL_NEIGHBOR) {
        check_blocks(&call->send, topology->destination_count, topology->destinations, site,
                     BUFFER_READ);
        check_blocks(&call->receive, topology->source_count, topology->sources, site,
                     BUFFER_WRITTEN);
    } else if (call->kind == COLL_REDUCE_SCATTER) {
        struct span own = span_slice(call->receive.first, 0, call->receive.counts[comm->rank]);
        buffer_examine(site, &own, BUFFER_WRITTEN);
    } else {
        if (call->send.counts)
            check_blocks(&call->send, comm->remote_size, NULL, site, BUFFER_READ);
        if (call->receive.counts)
            check_blocks(&call->receive, comm->remote_size, NULL, site, BUFFER_WRITTEN);
    }
}

__attribute__((flatten)) void check_collective(const struct collective *call, struct comm *comm,
                                               struct checked_operation *operation)
{
    checked_operation_clear(operation);
    operation->site = site_here();
    if (diagnostic_is_wanted(DIAGNOSTIC_TYPES) && !comm->closed_channels &&
        !collective_is_refused(call, comm))
        exchange_signatures(call, comm, operation->site);
    find_buffers(call, comm, operation);
    if (UNLIKELY(call->send.counts || call->receive.counts || call->kind == COLL_NEIGHBOR) &&
        is_sampled(&operation->site->calls) && !collective_is_refused(call, comm))
        check_separate_blocks(call, comm, operation->site);
}
