#include "coll/plan.h"

#include "accelerator/address.h"
#include "coll/shm/host.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { WINDOW = 32 };

bool reusable_buffer_reserve(struct reusable_buffer *buffer, size_t size, size_t kept)
{
    if (size <= buffer->size)
        return true;
    size = round_up(MAX(size, 2 * kept), CACHE_LINE);
    void *memory = aligned_alloc(CACHE_LINE, size);
    if (!memory)
        return false;
    if (kept > 0)
        memcpy(memory, buffer->memory, kept);
    free(buffer->memory);
    *buffer = (struct reusable_buffer){memory, size};
    return true;
}

void reusable_buffer_trim(struct reusable_buffer *buffer, size_t limit)
{
    if (buffer->size > limit) {
        free(buffer->memory);
        *buffer = (struct reusable_buffer){0};
    }
}

void plan_begin(struct plan *plan, struct op *op)
{
    *plan = (struct plan){.steps = plan->steps, .starts = plan->starts, .op = op};
}

void plan_trim(struct plan *plan, size_t limit)
{
    reusable_buffer_trim(&plan->steps, limit);
    reusable_buffer_trim(&plan->starts, limit);
}

static void add(struct plan *plan, const struct plan_step *step)
{
    size_t used = plan->step_count * sizeof *step;
    if (plan->failed || !reusable_buffer_reserve(&plan->steps, used + sizeof *step, used))
        plan->failed = true;
    else
        *plan_step_at(plan, plan->step_count++) = *step;
}

static void open_transfer(struct plan *plan, const struct plan_step *step)
{
    add(plan, step);
    plan->open_transfers++;
    plan->most_transfers = MAX(plan->most_transfers, plan->open_transfers);
}

static void add_shared_transfer(struct plan *plan, struct plan_step *step)
{
    struct span *data = step->kind == STEP_SHARED_SEND ? &step->from : &step->to;
    struct shared_transfer *shared = &step->shared;
    shared->bytes = span_bytes(*data);
    shared->is_short = data->type->contiguous && shared->bytes <= FLAG_DATA_SIZE && !shared->source;
    if (data->type->contiguous)
        *data = span_as_bytes(*data);
    step->peer = shared->channel->segment->members[shared->channel->member].rank;
    plan->has_shared_steps = true;
    open_transfer(plan, step);
}

static void add_transfer(struct plan *plan, const struct team *team, int member,
                         struct plan_step *step)
{
    assert(member >= 0 && member < team->size);
    step->peer = team_member(team, member);
    step->local = team->local;
    struct coll_segment_member *neighbor =
        plan->shm ? coll_shm_neighbor(plan->shm, step->peer) : NULL;
    if (!neighbor) {
        plan->has_messages = true;
        open_transfer(plan, step);
        return;
    }
    assert(step->kind != STEP_TAKE_SLOT);
    bool sends = step->kind == STEP_SEND;
    step->kind = sends ? STEP_SHARED_SEND : STEP_SHARED_RECEIVE;
    step->shared = (struct shared_transfer){.channel = sends ? &neighbor->to : &neighbor->from};
    add_shared_transfer(plan, step);
}

void plan_shared_send(struct plan *plan, struct shm_channel *channel, struct span data,
                      const struct shm_channel *source)
{
    add_shared_transfer(plan,
                        &(struct plan_step){.kind = STEP_SHARED_SEND,
                                            .from = data,
                                            .shared = {.channel = channel, .source = source}});
}

void plan_shared_receive(struct plan *plan, struct shm_channel *channel, struct span data,
                         const struct shm_channel *source)
{
    add_shared_transfer(plan,
                        &(struct plan_step){.kind = STEP_SHARED_RECEIVE,
                                            .to = data,
                                            .shared = {.channel = channel, .source = source}});
}

/* A message is packed, and in a flag it is aligned to 16 bytes, less than a user's type may need.
 */
static bool can_borrow(const struct plan *plan, const struct shm_channel *channel,
                       struct span model)
{
    const struct datatype *type = model.type;
    int64_t bytes = span_bytes(model);
    if (plan->op->user.function && bytes <= FLAG_DATA_SIZE && type->size % 32 == 0)
        return false;
    return type->contiguous && type->true_lower_bound == 0 && bytes <= channel->buffers->size;
}

/* The scratch memory is used only if the sender's arguments differ. */
struct span plan_borrow(struct plan *plan, struct shm_channel *channel, struct span model)
{
    struct span operand = plan_scratch_like(plan, model);
    struct plan_step step = {.kind = STEP_SHARED_RECEIVE, .to = operand, .shared.channel = channel};
    if (can_borrow(plan, channel, model)) {
        assert(plan->borrowed < MOST_BORROWED);
        operand.address = 0;
        operand.base = step.shared.borrowed_as = (uint8_t)(SPAN_BORROWED + plan->borrowed++);
    }
    add_shared_transfer(plan, &step);
    return operand;
}

void plan_copy_while_sending(struct plan *plan, struct span from, struct span to)
{
    if (plan->step_count == 0) {
        plan_copy(plan, from, to);
        return;
    }
    struct plan_step *latest = plan_step_at(plan, plan->step_count - 1);
    if (latest->kind == STEP_SHARED_SEND && span_starts_with(latest->from, from) &&
        !span_starts_with(from, to) && latest->shared.bytes == span_bytes(from) &&
        latest->shared.bytes == span_bytes(to) &&
        latest->shared.bytes > latest->shared.channel->buffers->size)
        latest->to = to;
    else
        plan_copy(plan, from, to);
}

void plan_release(struct plan *plan)
{
    if (plan->borrowed > 0)
        add(plan, &(struct plan_step){.kind = STEP_RELEASE});
    plan->borrowed = 0;
}

void plan_send(struct plan *plan, const struct team *team, int member, struct span data)
{
    add_transfer(plan, team, member, &(struct plan_step){.kind = STEP_SEND, .from = data});
}

void plan_receive(struct plan *plan, const struct team *team, int member, struct span data)
{
    add_transfer(plan, team, member, &(struct plan_step){.kind = STEP_RECEIVE, .to = data});
}

void plan_send_block(struct plan *plan, const struct team *team, int member, struct span block)
{
    if (span_bytes(block) > 0)
        plan_send(plan, team, member, block);
}

void plan_receive_block(struct plan *plan, const struct team *team, int member, struct span block)
{
    if (span_bytes(block) > 0)
        add_transfer(plan, team, member,
                     &(struct plan_step){.kind = STEP_RECEIVE, .may_be_short = true, .to = block});
}

void plan_fill_slot(struct plan *plan, const struct span *block, struct span slot)
{
    add(plan, &(struct plan_step){
                  .kind = STEP_FILL_SLOT, .from = block ? *block : (struct span){0}, .to = slot});
}

void plan_take_slot(struct plan *plan, const struct team *team, int member, struct span slot,
                    struct span block)
{
    add_transfer(plan, team, member,
                 &(struct plan_step){
                     .kind = STEP_TAKE_SLOT, .may_be_short = true, .from = slot, .to = block});
}

void plan_wait(struct plan *plan)
{
    struct plan_scope scope = plan->scope;
    for (int index = plan->step_count - 1;
         index >= 0 && plan_step_at(plan, index)->kind == STEP_SHARED_RECEIVE; index--)
        plan_step_at(plan, index)->shared.is_last = plan_step_at(plan, index)->shared.is_short;
    if (plan->open_transfers > scope.kept)
        add(plan, &(struct plan_step){.kind = STEP_WAIT,
                                      .first_awaited = scope.kept > 0 ? scope.first_step : 0});
    plan->open_transfers = scope.kept;
}

struct plan_scope plan_enter_scope(struct plan *plan)
{
    struct plan_scope outer = plan->scope;
    plan->scope = (struct plan_scope){plan->step_count, plan->open_transfers};
    return outer;
}

void plan_leave_scope(struct plan *plan, struct plan_scope outer)
{
    plan_wait(plan);
    plan->scope = outer;
}

void plan_throttle(struct plan *plan, int transfers)
{
    if (transfers % WINDOW == 0)
        plan_wait(plan);
}

static bool span_is_on_device(struct span span)
{
    return is_on_device((void *)span.address);
}

/* It needs a transfer's record, as a message does. */
static void open_device_step(struct plan *plan, const struct plan_step *step)
{
    plan->has_messages = true;
    open_transfer(plan, step);
}

/* The next step may use its result. */
static COLD void add_device_step(struct plan *plan, const struct plan_step *step)
{
    struct plan_scope outer = plan_enter_scope(plan);
    open_device_step(plan, step);
    plan_leave_scope(plan, outer);
}

void plan_start_device_copy(struct plan *plan, struct span from, struct span to)
{
    if (span_bytes(from) > 0)
        open_device_step(plan,
                         &(struct plan_step){.kind = STEP_DEVICE_COPY, .from = from, .to = to});
}

void plan_copy(struct plan *plan, struct span from, struct span to)
{
    bool in_place = span_starts_with(from, to) && from.type == to.type;
    if (span_bytes(from) == 0 || in_place)
        return;
    if (UNLIKELY(span_is_on_device(from) || span_is_on_device(to)))
        add_device_step(plan,
                        &(struct plan_step){.kind = STEP_DEVICE_COPY, .from = from, .to = to});
    else
        add(plan, &(struct plan_step){.kind = STEP_COPY, .from = from, .to = to});
}

void plan_strided_copy(struct plan *plan, struct span from, struct span to,
                       struct strided_copy strided_copy)
{
    assert(strided_copy.runs >= 0);
    if (strided_copy.runs > 0)
        add(plan,
            &(struct plan_step){
                .kind = STEP_STRIDED_COPY, .from = from, .to = to, .strided_copy = strided_copy});
}

void plan_local_reduce(struct plan *plan, struct span left, struct span right, struct span result)
{
    assert(plan->op);
    if (result.count == 0)
        return;
    if (UNLIKELY(span_is_on_device(left) || span_is_on_device(right) || span_is_on_device(result)))
        add_device_step(
            plan, &(struct plan_step){
                      .kind = STEP_DEVICE_REDUCE, .from = left, .right = right, .to = result});
    else
        add(plan, &(struct plan_step){
                      .kind = STEP_REDUCE,
                      .from = left,
                      .right = right,
                      .to = result,
                      .kernel = op_direct_kernel(plan->op, result.type, span_bytes(result))});
}

struct span plan_scratch_bytes(struct plan *plan, int64_t size)
{
    struct span bytes = {plan->scratch_tag + plan->scratch_size, size,
                         datatype_predefined(WEFT_BYTE), SPAN_SCRATCH};
    if (__builtin_add_overflow(plan->scratch_size, round_up(size, CACHE_LINE), &plan->scratch_size))
        plan->failed = true;
    return bytes;
}

struct span plan_scratch_like(struct plan *plan, struct span model)
{
    assert(plan->op);
    enum { PADDING = 16 }; /* at the end of a struct whose type was not resized */
    const struct datatype *type = model.type;
    int64_t low = type->true_lower_bound, high = low + type->true_extent;
    /* A user's op may assign whole structs, of which the type covers only some fields. */
    if (plan->op->user.function) {
        int64_t reach = labs(type->extent);
        low = MAX(MIN(low, type->lower_bound), low - reach);
        high = MIN(MAX(high, type->lower_bound + type->extent), high + reach);
    }
    /* The origin is aligned as the program's would be, wherever the data lies from there. */
    int64_t last = MAX(model.count - 1, 0) * type->extent;
    int64_t lowest = (low + MIN(last, 0)) & -(int64_t)CACHE_LINE,
            end = high + MAX(last, 0) + PADDING;
    model.address = plan_scratch_bytes(plan, end - lowest).address - (uintptr_t)lowest;
    model.base = SPAN_SCRATCH;
    return model;
}

struct span_partition plan_partition(struct plan *plan, const int64_t *counts, int pieces,
                                     int64_t scale)
{
    if (!reusable_buffer_reserve(&plan->starts, ((size_t)pieces + 1) * sizeof(int64_t), 0)) {
        plan->failed = true;
        return (struct span_partition){0};
    }
    int64_t *starts = plan->starts.memory;
    starts[0] = 0;
    for (int piece = 0; piece < pieces; piece++)
        starts[piece + 1] = starts[piece] + counts[piece] * scale;
    return (struct span_partition){.starts = starts};
}
