#include "rma/rdma_accumulate.h"

#include "rma/direct_access.h"
#include "rma/offload_lock.h"
#include "rma/protocol.h"
#include "rma/rdma_queue.h"
#include "rma/wait_reasons.h"

#include <stdlib.h>

enum { PIECE_SIZE = 64 * KIB, BATCH_LIMIT = 32, BATCH_BYTES = 8 * KIB, NO_ATOMIC = -1 };

/* Its access has contiguous buffers of a predefined type, and its operands lie in the batch. */
struct batched_update {
    struct rma_access access;
    char *copy;                   /* of the target's bytes */
    struct batched_update *owner; /* of that copy: this update, or an earlier one that covers it */
    bool has_changed;             /* its bytes of that copy */
    enum rma_outcome outcome;     /* OUTCOME_UNSENT until RDMA has taken it over */
};

struct rma_batch {
    int count;
    bool needs_exclusion; /* not all are atomics */
    size_t used;
    struct batched_update updates[BATCH_LIMIT];
    _Alignas(max_align_t) char operands[BATCH_BYTES], copies[BATCH_BYTES];
};

static struct weft_peer *peer_of(const struct rma_route *route)
{
    return rma_peer_connection(route->window, route->target);
}

static bool can_use_nic(const struct rma_route *route)
{
    return rma_route_locks_by_nic(route) && route->lock_rail->key;
}

static int atomic_op_for(const struct rma_access *access)
{
    uint32_t op = access->op;
    if (op == WEFT_REPLACE)
        return access->comparand ? WEFT_ATOMIC_COMPARE_SWAP : WEFT_ATOMIC_SWAP;
    if (access->type->family != FAMILY_INTEGER)
        return NO_ATOMIC;
    return op == WEFT_SUM    ? WEFT_ATOMIC_ADD
           : op == WEFT_BAND ? WEFT_ATOMIC_AND
           : op == WEFT_BOR  ? WEFT_ATOMIC_OR
           : op == WEFT_BXOR ? WEFT_ATOMIC_XOR
                             : NO_ATOMIC;
}

/* MPI_NO_OP is a get. Adding 0 would write the word back, and could undo the target's own store. */
static bool suits_atomic(const struct rma_route *route, const struct rma_access *access)
{
    const struct weft_endpoint *rail = route->lock_rail->endpoint;
    if (access->size < 4 || !rma_is_one_word(access, route->remote_base + (uint64_t)access->offset))
        return false;
    int op = atomic_op_for(access);
    unsigned offered = access->size == 4 ? rail->atomics_32 : rail->atomics_64;
    return access->op == WEFT_NO_OP || (!route->lock_slot && op != NO_ATOMIC && offered & 1u << op);
}

static int take_error(struct rma_route *route)
{
    int error = route->target->out.error;
    route->target->out.error = 0;
    return error;
}

static int lock(struct rma_route *route, bool exclusive, bool *has_locked)
{
    struct rma_peer *target = route->target;
    if (rma_origin_has_frames_under_way(target)) { /* which may be earlier accumulates */
        TRY(rma_origin_start_flush(route->window, target));
        TRY(rma_origin_wait(route->window, target));
    }
    if (rma_is_sole_origin(target))
        return 0;
    TRY(rma_accumulate_lock(route->window, target, SIDE_NIC, exclusive));
    *has_locked = true;
    return 0;
}

static int unlock(struct rma_route *route, bool exclusive, bool has_locked)
{
    rma_rdma_wait(route);
    int error = take_error(route);
    if (has_locked)
        KEEP_FIRST(error, rma_accumulate_unlock(route->window, route->target, SIDE_NIC, exclusive));
    return error;
}

static bool overlap(const struct rma_access *one, const struct rma_access *other)
{
    return one->offset < other->offset + other->size && other->offset < one->offset + one->size;
}

static bool commute(const struct rma_access *one, const struct rma_access *other)
{
    return !overlap(one, other) ||
           (one->op == other->op && one->op != WEFT_REPLACE && one->type == other->type &&
            !one->result.type && !other->result.type);
}

static int move_bytes(struct rma_route *route, const struct rma_access *access, void *local,
                      bool is_put)
{
    struct datatype *byte = datatype_predefined(WEFT_BYTE);
    return rma_rdma_transfer(route, &(struct rma_transfer){.is_put = is_put,
                                                           .copies = true,
                                                           .local = {local, byte},
                                                           .type = byte,
                                                           .offset = access->offset,
                                                           .size = access->size});
}

static int start_atomic(struct rma_route *route, struct batched_update *update)
{
    const struct rma_access *access = &update->access;
    if (access->op == WEFT_NO_OP) {
        update->outcome = OUTCOME_DONE;
        return move_bytes(route, access, access->result.start, false);
    }
    struct weft_atomic atomic = {.op = atomic_op_for(access),
                                 .size = (uint32_t)access->size,
                                 .remote = (uint64_t)access->offset};
    rma_word_operands(access, &atomic.operand, &atomic.expected);
    return rma_rdma_update_data(route, atomic, access->result.start, &update->outcome);
}

/* Operations that are pending together take effect in any order. */
static int start_atomics(struct rma_route *route, struct rma_batch *batch)
{
    for (int next = 0, first_pending = 0; next < batch->count; next++) {
        for (int earlier = first_pending; earlier < next; earlier++) {
            if (commute(&batch->updates[earlier].access, &batch->updates[next].access))
                continue;
            rma_rdma_wait(route);
            first_pending = next;
            break;
        }
        if (route->has_lost_atomics) /* the rest must follow that one's message */
            return 0;
        TRY(start_atomic(route, &batch->updates[next]));
    }
    return 0;
}

static bool reads_target(const struct rma_access *access)
{
    return access->result.type || access->op != WEFT_REPLACE;
}

/* Updates from `first` on can work on one set of copies, until one partly overlaps an earlier
 * one's. Gives the end of those. */
static struct batched_update *place_copies(struct rma_batch *batch, struct batched_update *first)
{
    char *free_space = batch->copies;
    struct batched_update *update = first;
    for (; update < batch->updates + batch->count; update++) {
        const struct rma_access *access = &update->access;
        struct batched_update *owner = first;
        while (owner < update && !(owner->owner == owner && overlap(&owner->access, access)))
            owner++;
        int64_t inset = access->offset - owner->access.offset;
        if (inset < 0 || inset + access->size > owner->access.size)
            break;
        update->owner = owner;
        update->copy = owner == update ? free_space : owner->copy + inset;
        free_space += owner == update ? round_up((size_t)access->size, _Alignof(max_align_t)) : 0;
    }
    return update;
}

static void combine(struct batched_update *update)
{
    const struct rma_access *access = &update->access;
    size_t size = (size_t)access->size;
    update->outcome = OUTCOME_DONE;
    if (access->result.type)
        memcpy(access->result.start, update->copy, size);
    if (access->op == WEFT_NO_OP ||
        (access->comparand && memcmp(update->copy, access->comparand, size) != 0))
        return;
    op_accumulate(op_predefined(access->op), access->type, update->copy, 0, access->source.start,
                  access->size);
    update->has_changed = true;
}

/* Putting back bytes that were only read could undo the target's own stores to them. */
static bool needs_put(const struct batched_update *update)
{
    return update->has_changed && (update->owner == update || !update->owner->has_changed);
}

static int update_copies(struct rma_route *route, struct batched_update *first,
                         struct batched_update *end)
{
    for (struct batched_update *update = first; update < end; update++)
        if (update->owner == update && reads_target(&update->access))
            TRY(move_bytes(route, &update->access, update->copy, false));
    rma_rdma_wait(route);
    TRY(take_error(route));
    for (struct batched_update *update = first; update < end; update++)
        combine(update);
    for (struct batched_update *update = first; update < end; update++)
        if (needs_put(update))
            TRY(move_bytes(route, &update->access, update->copy, true));
    TRY(rma_rdma_start_flush(route));
    rma_rdma_wait(route);
    return 0;
}

static int update_by_copies(struct rma_route *route, struct rma_batch *batch)
{
    for (struct batched_update *first = batch->updates, *end; first < batch->updates + batch->count;
         first = end) {
        end = place_copies(batch, first);
        TRY(update_copies(route, first, end));
    }
    return 0;
}

/* For a rail that has gone down since they were batched. */
static int send_rest(struct rma_route *route, const struct rma_batch *batch)
{
    for (int i = 0; i < batch->count; i++)
        if (batch->updates[i].outcome == OUTCOME_UNSENT)
            TRY(rma_origin_send(route->window, &batch->updates[i].access, peer_of(route), NULL));
    return rma_origin_wait(route->window, route->target);
}

static int apply_by_rdma(struct rma_route *route, struct rma_batch *batch)
{
    bool has_locked = false;
    TRY(lock(route, batch->needs_exclusion, &has_locked));
    int error =
        batch->needs_exclusion ? update_by_copies(route, batch) : start_atomics(route, batch);
    KEEP_FIRST(error, unlock(route, batch->needs_exclusion, has_locked));
    return !error && route->has_lost_atomics ? send_rest(route, batch) : error;
}

static int apply_batch(struct rma_route *route)
{
    struct rma_batch *batch = route->batch;
    if (!batch)
        return 0;
    route->batch = NULL;
    int error = can_use_nic(route) ? apply_by_rdma(route, batch) : send_rest(route, batch);
    free(batch);
    return error;
}

static size_t batch_space(const struct rma_access *access)
{
    return round_up((size_t)access->size * (access->comparand ? 2 : 1), _Alignof(max_align_t));
}

static bool suits_batch(const struct rma_access *access)
{
    const struct datatype *basic = access->type->basic;
    return basic && basic->contiguous && object_is_predefined(&basic->object) &&
           datatype_is_contiguous(access->type, access->size) &&
           batch_space(access) <= BATCH_BYTES &&
           (!access->result.type || datatype_is_contiguous(access->result.type, access->size));
}

/* The same access, which refers to neither the program's datatypes nor its operands. */
static struct rma_access keep_access(const struct rma_access *access, char *operands)
{
    struct rma_access kept = *access;
    kept.type = access->type->basic;
    kept.offset += access->type->true_lower_bound;
    kept.source = kept.result = (struct rma_buffer){0};
    if (access->op != WEFT_NO_OP) {
        datatype_pack(access->source.type, access->source.start, 0, operands, access->size);
        kept.source = (struct rma_buffer){operands, kept.type};
    }
    if (access->comparand)
        kept.comparand = memcpy(operands + access->size, access->comparand, (size_t)access->size);
    if (access->result.type)
        kept.result = (struct rma_buffer){datatype_start(access->result.type, access->result.start),
                                          kept.type};
    return kept;
}

static int add_to_batch(struct rma_route *route, const struct rma_access *access)
{
    struct rma_batch *batch = route->batch;
    if (batch && (batch->count == BATCH_LIMIT || batch->used + batch_space(access) > BATCH_BYTES))
        TRY(apply_batch(route));
    TRY(route->error);
    if (!(batch = route->batch)) {
        if (!(batch = route->batch = malloc(sizeof *batch)))
            return fail_no_memory("a one-sided operation");
        batch->count = 0;
        batch->used = 0;
        batch->needs_exclusion = false;
    }
    struct batched_update *update = &batch->updates[batch->count++];
    *update = (struct batched_update){.access = keep_access(access, batch->operands + batch->used),
                                      .outcome = OUTCOME_UNSENT};
    batch->used += batch_space(access);
    batch->needs_exclusion |= !suits_atomic(route, &update->access);
    window_mark_pending(route->window, route->target);
    return 0;
}

/* `copy` is an array of basic elements, or of bytes, that stands for a piece of the target. */
static int update_piece(struct rma_route *route, const struct rma_access *access,
                        struct rma_buffer copy, char *packed, int64_t from, int64_t size)
{
    struct rma_transfer transfer = {.copies = true,
                                    .local = copy,
                                    .type = access->type,
                                    .offset = access->offset,
                                    .from = from,
                                    .size = size};
    if (reads_target(access)) {
        int error = rma_rdma_transfer(route, &transfer);
        rma_rdma_wait(route);
        TRY(error);
        TRY(take_error(route));
    }
    if (access->op != WEFT_NO_OP) /* first, as the result may share its buffer */
        datatype_pack(access->source.type, access->source.start, from, packed, size);
    if (access->result.type) {
        datatype_pack(copy.type, copy.start, 0, packed + size, size);
        datatype_unpack(access->result.type, access->result.start, from, packed + size, size);
    }
    if (access->op == WEFT_NO_OP)
        return 0;
    op_accumulate(op_predefined(access->op), copy.type, copy.start, 0, packed, size);
    transfer.is_put = true;
    return rma_rdma_transfer(route, &transfer);
}

static int update_under_lock(struct rma_route *route, const struct rma_access *access)
{
    bool as_bytes = access->op == WEFT_REPLACE || access->op == WEFT_NO_OP, has_locked = false;
    struct datatype *unit = as_bytes ? datatype_predefined(WEFT_BYTE) : access->type->basic;
    int64_t step = MIN(access->size, whole_elements(access->type, PIECE_SIZE));
    int64_t copy_size = step / unit->size * unit->extent;
    char *scratch = malloc((size_t)(copy_size + 2 * step));
    if (!scratch)
        return fail_no_memory("a one-sided operation");
    int error = lock(route, true, &has_locked);
    for (int64_t from = 0; !error && from < access->size; from += step)
        error = update_piece(route, access, (struct rma_buffer){scratch, unit}, scratch + copy_size,
                             from, MIN(step, access->size - from));
    KEEP_FIRST(error, rma_rdma_start_flush(route));
    KEEP_FIRST(error, unlock(route, true, has_locked));
    free(scratch);
    return error;
}

static bool is_free(void *route)
{
    return !((struct rma_route *)route)->is_accumulating;
}

static void begin_turn(struct rma_route *route)
{
    while (!is_free(route))
        progress_wait(is_free, rma_describe_rdma_wait, route);
    route->is_accumulating = true;
}

static int accumulate(struct rma_route *route, const struct rma_access *access, bool suits_rdma,
                      struct request *request)
{
    if (suits_rdma && can_use_nic(route) && suits_batch(access)) {
        TRY(add_to_batch(route, access));
        if (request)
            TRY(apply_batch(route));
    } else {
        TRY(apply_batch(route));
        if (!suits_rdma || !can_use_nic(route) || access->comparand)
            return rma_origin_send(route->window, access, peer_of(route), request);
        TRY(update_under_lock(route, access));
    }
    if (request)
        request_complete(request, 0);
    return 0;
}

int rma_rdma_accumulate(struct rma_route *route, const struct rma_access *access, bool suits_rdma,
                        struct request *request)
{
    begin_turn(route);
    int error = accumulate(route, access, suits_rdma, request);
    route->is_accumulating = false;
    return error;
}

int rma_rdma_finish_accumulates(struct rma_route *route)
{
    begin_turn(route);
    int error = apply_batch(route);
    route->is_accumulating = false;
    return error;
}
