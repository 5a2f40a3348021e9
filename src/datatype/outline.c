#include "datatype/outline.h"

#include <stdlib.h>

int64_t checked_add(struct workshop *shop, int64_t a, int64_t b)
{
    int64_t result;
    shop->overflowed |= __builtin_add_overflow(a, b, &result);
    return result;
}

int64_t checked_subtract(struct workshop *shop, int64_t a, int64_t b)
{
    int64_t result;
    shop->overflowed |= __builtin_sub_overflow(a, b, &result);
    return result;
}

int64_t checked_multiply(struct workshop *shop, int64_t a, int64_t b)
{
    int64_t result;
    shop->overflowed |= __builtin_mul_overflow(a, b, &result);
    return result;
}

static bool has_failed(const struct workshop *shop)
{
    return shop->overflowed || shop->out_of_memory;
}

static void *allocate(struct workshop *shop, int64_t count, size_t size)
{
    void *memory = calloc(MAX(count, 1), size);
    shop->out_of_memory |= !memory;
    return memory;
}

void sequences_free(struct sequence *first)
{
    while (first) {
        struct sequence *next = first->next;
        free(first->displacements);
        free(first->starts);
        free(first->loops);
        free(first);
        first = next;
    }
}

static void adopt(struct workshop *shop, struct sequence *sequence)
{
    sequence->next = shop->sequences;
    shop->sequences = sequence;
}

/* Distances wrap as addresses do, so a difference of any two displacements serves as a stride. */
static int64_t distance(int64_t from, int64_t to)
{
    return (int64_t)((uint64_t)to - (uint64_t)from);
}

static bool differ_only_in_place(const struct loop *a, const struct loop *b)
{
    return a->count == b->count && a->stride == b->stride && a->size == b->size &&
           a->body == b->body;
}

/* The same bytes as a loop of one turn. */
static struct loop wrap(struct workshop *shop, struct loop loop)
{
    struct loop wrapper = loop_of_run(loop.displacement, loop.count * loop.size);
    if (!shop->last_wrapper || !differ_only_in_place(shop->last_wrapper->loops, &loop)) {
        struct outline inner = {.loop = loop, .size = wrapper.size};
        inner.loop.displacement = 0;
        struct chain chain = chain_begin(shop, 1);
        chain_append(&chain, &inner);
        if (chain.parts)
            adopt(shop, chain.parts);
        shop->last_wrapper = has_failed(shop) ? NULL : chain.parts;
    }
    wrapper.body = shop->last_wrapper;
    return wrapper;
}

/* A loop whose turns, if there were more of them, would go on into further copies of `loop`,
 * `stride` bytes apart. */
static struct loop continued(struct workshop *shop, struct loop loop, int64_t stride)
{
    if (loop.count > 1 && (uint64_t)loop.count * (uint64_t)loop.stride == (uint64_t)stride)
        return loop;
    if (loop.count > 1)
        loop = wrap(shop, loop);
    loop.stride = stride;
    return loop;
}

/* The size of the result is known to fit. */
static struct loop repeated(struct workshop *shop, struct loop loop, int64_t count, int64_t stride)
{
    if (count == 1 || loop.count == 0)
        return loop;
    if (loop_is_run(&loop) && stride == loop.size)
        return loop_of_run(loop.displacement, count * loop.size);
    loop = continued(shop, loop, stride);
    loop.count *= count;
    return loop;
}

struct outline outline_of(const struct datatype *type)
{
    return (struct outline){.loop = type->element,
                            .size = type->size,
                            .runs = type->runs,
                            .order = type->order,
                            .low = type->true_lower_bound,
                            .high = type->true_lower_bound + type->true_extent,
                            .lower_marker = type->lower_bound,
                            .upper_marker = type->lower_bound + type->extent,
                            .has_lower_marker = type->has_lower_marker,
                            .has_upper_marker = type->has_upper_marker};
}

static void move_bounds(struct workshop *shop, struct outline *outline, int64_t lower,
                        int64_t upper)
{
    if (outline->size) {
        outline->low = checked_add(shop, outline->low, lower);
        outline->high = checked_add(shop, outline->high, upper);
    }
    if (outline->has_lower_marker)
        outline->lower_marker = checked_add(shop, outline->lower_marker, lower);
    if (outline->has_upper_marker)
        outline->upper_marker = checked_add(shop, outline->upper_marker, upper);
}

void outline_shift(struct workshop *shop, struct outline *outline, int64_t displacement)
{
    move_bounds(shop, outline, displacement, displacement);
    if (outline->size)
        outline->loop.displacement = checked_add(shop, outline->loop.displacement, displacement);
}

void outline_repeat(struct workshop *shop, struct outline *outline, int64_t count, int64_t stride)
{
    if (count == 0) {
        *outline = (struct outline){0};
        return;
    }
    if (count > 1 && outline->size && stride < distance(outline->low, outline->high))
        outline->order = MAX(outline->order, stride < 0 ? BLOCKS_GO_BACK : BLOCKS_OVERLAP);
    int64_t last = checked_multiply(shop, count - 1, stride);
    move_bounds(shop, outline, MIN(last, 0), MAX(last, 0));
    outline->size = checked_multiply(shop, outline->size, count);
    if (has_failed(shop))
        return;
    outline->loop = repeated(shop, outline->loop, count, stride);
    outline->runs = loop_is_run(&outline->loop) ? 1 : outline->runs * count;
}

void outline_resize(struct workshop *shop, struct outline *outline, int64_t lower_bound,
                    int64_t extent)
{
    outline->lower_marker = lower_bound;
    outline->upper_marker = checked_add(shop, lower_bound, extent);
    outline->has_lower_marker = outline->has_upper_marker = true;
}

void outline_apply(struct workshop *shop, const struct outline *outline, struct datatype *type)
{
    if (has_failed(shop))
        return;
    type->size = outline->size;
    type->runs = outline->runs;
    type->order = outline->order;
    type->element = outline->loop;
    type->stream = continued(shop, outline->loop, type->extent);
    type->contiguous =
        type->size == 0 || (loop_is_run(&outline->loop) && type->extent == type->size);
}

struct chain chain_begin(struct workshop *shop, int64_t capacity)
{
    struct sequence *parts = allocate(shop, 1, sizeof *parts);
    if (parts) {
        parts->displacements = allocate(shop, capacity, sizeof *parts->displacements);
        parts->starts = allocate(shop, capacity + 1, sizeof *parts->starts);
    }
    return (struct chain){.shop = shop, .parts = parts, .capacity = capacity};
}

static void widen_bounds(struct outline *whole, const struct outline *part)
{
    if (part->size) {
        whole->low = whole->size ? MIN(whole->low, part->low) : part->low;
        whole->high = whole->size ? MAX(whole->high, part->high) : part->high;
    }
    if (part->has_lower_marker &&
        (!whole->has_lower_marker || part->lower_marker < whole->lower_marker))
        whole->lower_marker = part->lower_marker;
    if (part->has_upper_marker &&
        (!whole->has_upper_marker || part->upper_marker > whole->upper_marker))
        whole->upper_marker = part->upper_marker;
    whole->has_lower_marker |= part->has_lower_marker;
    whole->has_upper_marker |= part->has_upper_marker;
}

static void note_order(struct chain *chain, const struct outline *part)
{
    struct outline *whole = &chain->whole;
    whole->order = MAX(whole->order, part->order);
    if (whole->size && part->low < whole->high)
        whole->order =
            MAX(whole->order, part->low < chain->last_low ? BLOCKS_GO_BACK : BLOCKS_OVERLAP);
    chain->last_low = part->low;
}

static bool extends_last_run(const struct sequence *parts, const struct loop *loop)
{
    if (parts->count == 0 || !loop_is_run(loop))
        return false;
    struct loop last = sequence_part(parts, parts->count - 1);
    return loop_is_run(&last) && distance(last.displacement, loop->displacement) == last.size;
}

void chain_append(struct chain *chain, const struct outline *part)
{
    struct workshop *shop = chain->shop;
    struct sequence *parts = chain->parts;
    if (part->size)
        note_order(chain, part);
    widen_bounds(&chain->whole, part);
    chain->whole.size = checked_add(shop, chain->whole.size, part->size);
    if (part->size == 0 || !parts || has_failed(shop))
        return;
    if (!loop_is_run(&part->loop)) {
        if (!parts->loops)
            parts->loops = allocate(shop, chain->capacity, sizeof *parts->loops);
        if (!parts->loops)
            return;
        parts->loops[parts->count] = part->loop;
    }
    if (!extends_last_run(parts, &part->loop)) {
        parts->displacements[parts->count++] = part->loop.displacement;
        chain->whole.runs += part->runs;
    }
    parts->starts[parts->count] = chain->whole.size;
}

static bool are_alike(const struct sequence *parts)
{
    struct loop first = sequence_part(parts, 0);
    for (int64_t index = 1; index < parts->count; index++) {
        struct loop part = sequence_part(parts, index);
        if (!differ_only_in_place(&first, &part))
            return false;
    }
    return true;
}

static bool are_evenly_spaced(const struct sequence *parts, int64_t *stride)
{
    const int64_t *places = parts->displacements;
    *stride = parts->count > 1 ? distance(places[0], places[1]) : 0;
    for (int64_t index = 2; index < parts->count; index++)
        if (distance(places[index - 1], places[index]) != *stride)
            return false;
    return true;
}

struct outline chain_end(struct chain *chain)
{
    struct sequence *parts = chain->parts;
    struct outline whole = chain->whole;
    if (has_failed(chain->shop) || parts->count == 0) {
        sequences_free(parts);
        return whole;
    }
    int64_t stride;
    bool alike = are_alike(parts);
    if (alike && are_evenly_spaced(parts, &stride)) {
        whole.loop = repeated(chain->shop, sequence_part(parts, 0), parts->count, stride);
        sequences_free(parts);
        return whole;
    }
    if (alike && !parts->loops)
        parts->run_size = parts->starts[1];
    adopt(chain->shop, parts);
    whole.loop = (struct loop){.count = 1, .size = whole.size, .body = parts};
    return whole;
}
