#include "coll/plan.h"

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

static void add_transfer(struct plan *plan, const struct team *team, int member,
                         struct plan_step *step)
{
    assert(member >= 0 && member < team->size);
    step->peer = team_member(team, member);
    step->local = team->local;
    add(plan, step);
    plan->open_transfers++;
    plan->most_transfers = MAX(plan->most_transfers, plan->open_transfers);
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

void plan_wait(struct plan *plan)
{
    if (plan->open_transfers > 0)
        add(plan, &(struct plan_step){.kind = STEP_WAIT});
    plan->open_transfers = 0;
}

void plan_throttle(struct plan *plan, int transfers)
{
    if (transfers % WINDOW == 0)
        plan_wait(plan);
}

void plan_copy(struct plan *plan, struct span from, struct span to)
{
    bool in_place = span_starts_with(from, to) && from.type == to.type;
    if (span_bytes(from) > 0 && !in_place)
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
    if (result.count > 0)
        add(plan,
            &(struct plan_step){.kind = STEP_REDUCE, .from = left, .right = right, .to = result});
}

struct span plan_scratch_bytes(struct plan *plan, int64_t size)
{
    struct span bytes = {plan->scratch_size, size, datatype_predefined(WEFT_BYTE), true};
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
    model.scratch = true;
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
