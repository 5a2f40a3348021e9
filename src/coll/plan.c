#include "coll/plan.h"

#include <stdlib.h>
#include <string.h>

enum { WINDOW = 32 };

bool store_reserve(struct store *store, size_t size, size_t kept)
{
    if (size <= store->size)
        return true;
    size = round_up(MAX(size, 2 * kept), CACHE_LINE);
    void *memory = aligned_alloc(CACHE_LINE, size);
    if (!memory)
        return false;
    if (kept > 0)
        memcpy(memory, store->memory, kept);
    free(store->memory);
    *store = (struct store){memory, size};
    return true;
}

void store_trim(struct store *store, size_t limit)
{
    if (store->size > limit) {
        free(store->memory);
        *store = (struct store){0};
    }
}

void plan_begin(struct plan *plan, struct op *op)
{
    *plan = (struct plan){.steps = plan->steps, .starts = plan->starts, .op = op};
}

void plan_trim(struct plan *plan, size_t limit)
{
    store_trim(&plan->steps, limit);
    store_trim(&plan->starts, limit);
}

static void add(struct plan *plan, const struct step *step)
{
    size_t used = plan->step_count * sizeof *step;
    if (plan->failed || !store_reserve(&plan->steps, used + sizeof *step, used))
        plan->failed = true;
    else
        *plan_step(plan, plan->step_count++) = *step;
}

static void add_transfer(struct plan *plan, const struct team *team, int member, struct step *step)
{
    step->peer = team_member(team, member);
    step->local = team->local;
    add(plan, step);
    plan->open_transfers++;
    plan->most_transfers = MAX(plan->most_transfers, plan->open_transfers);
}

void plan_send(struct plan *plan, const struct team *team, int member, struct span data)
{
    add_transfer(plan, team, member, &(struct step){.kind = STEP_SEND, .from = data});
}

void plan_receive(struct plan *plan, const struct team *team, int member, struct span data)
{
    add_transfer(plan, team, member, &(struct step){.kind = STEP_RECEIVE, .to = data});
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
                     &(struct step){.kind = STEP_RECEIVE, .may_be_short = true, .to = block});
}

void plan_wait(struct plan *plan)
{
    if (plan->open_transfers > 0)
        add(plan, &(struct step){.kind = STEP_WAIT});
    plan->open_transfers = 0;
}

void plan_pace(struct plan *plan, int transfers)
{
    if (transfers % WINDOW == 0)
        plan_wait(plan);
}

void plan_copy(struct plan *plan, struct span from, struct span to)
{
    bool in_place = span_starts_with(from, to) && from.type == to.type;
    if (span_bytes(from) > 0 && !in_place)
        add(plan, &(struct step){.kind = STEP_COPY, .from = from, .to = to});
}

void plan_shuffle(struct plan *plan, struct span from, struct span to, struct shuffle shuffle)
{
    if (shuffle.runs > 0)
        add(plan, &(struct step){.kind = STEP_SHUFFLE, .from = from, .to = to, .shuffle = shuffle});
}

void plan_reduce(struct plan *plan, struct span left, struct span right, struct span result)
{
    if (result.count > 0)
        add(plan, &(struct step){.kind = STEP_REDUCE, .from = left, .right = right, .to = result});
}

struct span plan_bytes(struct plan *plan, int64_t size)
{
    struct span bytes = {plan->scratch_size, size, datatype_predefined(WEFT_BYTE), true};
    if (__builtin_add_overflow(plan->scratch_size, round_up(size, CACHE_LINE), &plan->scratch_size))
        plan->failed = true;
    return bytes;
}

struct span plan_like(struct plan *plan, struct span model)
{
    enum { PADDING = 16 }; /* that ends a struct whose type was not resized */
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
    model.address = plan_bytes(plan, end - lowest).address - (uintptr_t)lowest;
    model.scratch = true;
    return model;
}

struct cuts plan_cuts(struct plan *plan, const int64_t *counts, int pieces, int64_t scale)
{
    if (!store_reserve(&plan->starts, ((size_t)pieces + 1) * sizeof(int64_t), 0)) {
        plan->failed = true;
        return (struct cuts){0};
    }
    int64_t *starts = plan->starts.memory;
    starts[0] = 0;
    for (int piece = 0; piece < pieces; piece++)
        starts[piece + 1] = starts[piece] + counts[piece] * scale;
    return (struct cuts){.starts = starts};
}
