#include "datatype/typemap_builder.h"

#include <assert.h>
#include <stdlib.h>

int64_t checked_add(struct typemap_builder *builder, int64_t a, int64_t b)
{
    int64_t result;
    builder->overflowed |= __builtin_add_overflow(a, b, &result);
    return result;
}

int64_t checked_subtract(struct typemap_builder *builder, int64_t a, int64_t b)
{
    int64_t result;
    builder->overflowed |= __builtin_sub_overflow(a, b, &result);
    return result;
}

int64_t checked_multiply(struct typemap_builder *builder, int64_t a, int64_t b)
{
    int64_t result;
    builder->overflowed |= __builtin_mul_overflow(a, b, &result);
    return result;
}

static bool has_failed(const struct typemap_builder *builder)
{
    return builder->overflowed || builder->out_of_memory;
}

static void *allocate(struct typemap_builder *builder, int64_t count, size_t size)
{
    void *memory = calloc(MAX(count, 1), size);
    builder->out_of_memory |= !memory;
    return memory;
}

void dataloop_sequences_free(struct dataloop_sequence *first)
{
    while (first) {
        struct dataloop_sequence *next = first->next;
        free(first->displacements);
        free(first->starts);
        free(first->loops);
        free(first);
        first = next;
    }
}

static void own_sequence(struct typemap_builder *builder, struct dataloop_sequence *sequence)
{
    sequence->next = builder->sequences;
    builder->sequences = sequence;
}

/* Distances wrap as addresses do, so a difference of any two displacements serves as a stride. */
static int64_t distance(int64_t from, int64_t to)
{
    return (int64_t)((uint64_t)to - (uint64_t)from);
}

static bool differ_only_in_displacement(const struct dataloop *a, const struct dataloop *b)
{
    return a->count == b->count && a->stride == b->stride && a->size == b->size &&
           a->body == b->body;
}

/* The same bytes as a loop of one iteration. */
static struct dataloop wrap(struct typemap_builder *builder, struct dataloop loop)
{
    struct dataloop wrapper = dataloop_of_run(loop.displacement, loop.count * loop.size);
    if (!builder->last_wrapper ||
        !differ_only_in_displacement(builder->last_wrapper->loops, &loop)) {
        struct typemap inner = {.loop = loop, .size = wrapper.size};
        inner.loop.displacement = 0;
        struct typemap_concat concat = typemap_concat_begin(builder, 1);
        typemap_concat_append(&concat, &inner);
        if (concat.parts)
            own_sequence(builder, concat.parts);
        builder->last_wrapper = has_failed(builder) ? NULL : concat.parts;
    }
    wrapper.body = builder->last_wrapper;
    return wrapper;
}

/* A loop whose iterations, if there were more of them, would cover further copies of `loop`,
 * `stride` bytes apart. */
static struct dataloop continued(struct typemap_builder *builder, struct dataloop loop,
                                 int64_t stride)
{
    if (loop.count > 1 && (uint64_t)loop.count * (uint64_t)loop.stride == (uint64_t)stride)
        return loop;
    if (loop.count > 1)
        loop = wrap(builder, loop);
    loop.stride = stride;
    return loop;
}

/* The size of the result is known to fit. */
static struct dataloop repeated(struct typemap_builder *builder, struct dataloop loop,
                                int64_t count, int64_t stride)
{
    if (count == 1 || loop.count == 0)
        return loop;
    if (dataloop_is_run(&loop) && stride == loop.size)
        return dataloop_of_run(loop.displacement, count * loop.size);
    loop = continued(builder, loop, stride);
    loop.count *= count;
    return loop;
}

struct typemap typemap_of(const struct datatype *type)
{
    return (struct typemap){.loop = type->element_loop,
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

static void move_bounds(struct typemap_builder *builder, struct typemap *typemap, int64_t lower,
                        int64_t upper)
{
    if (typemap->size) {
        typemap->low = checked_add(builder, typemap->low, lower);
        typemap->high = checked_add(builder, typemap->high, upper);
    }
    if (typemap->has_lower_marker)
        typemap->lower_marker = checked_add(builder, typemap->lower_marker, lower);
    if (typemap->has_upper_marker)
        typemap->upper_marker = checked_add(builder, typemap->upper_marker, upper);
}

void typemap_shift(struct typemap_builder *builder, struct typemap *typemap, int64_t displacement)
{
    move_bounds(builder, typemap, displacement, displacement);
    if (typemap->size)
        typemap->loop.displacement = checked_add(builder, typemap->loop.displacement, displacement);
}

void typemap_repeat(struct typemap_builder *builder, struct typemap *typemap, int64_t count,
                    int64_t stride)
{
    if (count == 0) {
        *typemap = (struct typemap){0};
        return;
    }
    if (count > 1 && typemap->size && stride < distance(typemap->low, typemap->high))
        typemap->order = MAX(typemap->order, stride < 0 ? BLOCKS_GO_BACK : BLOCKS_OVERLAP);
    int64_t last = checked_multiply(builder, count - 1, stride);
    move_bounds(builder, typemap, MIN(last, 0), MAX(last, 0));
    typemap->size = checked_multiply(builder, typemap->size, count);
    if (has_failed(builder))
        return;
    typemap->loop = repeated(builder, typemap->loop, count, stride);
    typemap->runs = dataloop_is_run(&typemap->loop) ? 1 : typemap->runs * count;
}

void typemap_resize(struct typemap_builder *builder, struct typemap *typemap, int64_t lower_bound,
                    int64_t extent)
{
    typemap->lower_marker = lower_bound;
    typemap->upper_marker = checked_add(builder, lower_bound, extent);
    typemap->has_lower_marker = typemap->has_upper_marker = true;
}

void typemap_apply(struct typemap_builder *builder, const struct typemap *typemap,
                   struct datatype *type)
{
    if (has_failed(builder))
        return;
    type->size = typemap->size;
    type->runs = typemap->runs;
    type->order = typemap->order;
    type->element_loop = typemap->loop;
    type->buffer_loop = continued(builder, typemap->loop, type->extent);
    type->contiguous =
        type->size == 0 || (dataloop_is_run(&typemap->loop) && type->extent == type->size);
}

struct typemap_concat typemap_concat_begin(struct typemap_builder *builder, int64_t capacity)
{
    struct dataloop_sequence *parts = allocate(builder, 1, sizeof *parts);
    if (parts) {
        parts->displacements = allocate(builder, capacity, sizeof *parts->displacements);
        parts->starts = allocate(builder, capacity + 1, sizeof *parts->starts);
    }
    return (struct typemap_concat){.builder = builder, .parts = parts, .capacity = capacity};
}

static void widen_bounds(struct typemap *whole, const struct typemap *part)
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

static void update_order(struct typemap_concat *concat, const struct typemap *part)
{
    struct typemap *whole = &concat->whole;
    whole->order = MAX(whole->order, part->order);
    if (whole->size && part->low < whole->high)
        whole->order =
            MAX(whole->order, part->low < concat->last_low ? BLOCKS_GO_BACK : BLOCKS_OVERLAP);
    concat->last_low = part->low;
}

static bool extends_last_run(const struct dataloop_sequence *parts, const struct dataloop *loop)
{
    if (parts->count == 0 || !dataloop_is_run(loop))
        return false;
    struct dataloop last = sequence_part(parts, parts->count - 1);
    return dataloop_is_run(&last) && distance(last.displacement, loop->displacement) == last.size;
}

void typemap_concat_append(struct typemap_concat *concat, const struct typemap *part)
{
    assert(!concat->parts || concat->parts->count < concat->capacity);
    struct typemap_builder *builder = concat->builder;
    struct dataloop_sequence *parts = concat->parts;
    if (part->size)
        update_order(concat, part);
    widen_bounds(&concat->whole, part);
    concat->whole.size = checked_add(builder, concat->whole.size, part->size);
    if (part->size == 0 || !parts || has_failed(builder))
        return;
    if (!dataloop_is_run(&part->loop)) {
        if (!parts->loops)
            parts->loops = allocate(builder, concat->capacity, sizeof *parts->loops);
        if (!parts->loops)
            return;
        parts->loops[parts->count] = part->loop;
    }
    if (!extends_last_run(parts, &part->loop)) {
        parts->displacements[parts->count++] = part->loop.displacement;
        concat->whole.runs += part->runs;
    }
    parts->starts[parts->count] = concat->whole.size;
}

static bool are_alike(const struct dataloop_sequence *parts)
{
    struct dataloop first = sequence_part(parts, 0);
    for (int64_t index = 1; index < parts->count; index++) {
        struct dataloop part = sequence_part(parts, index);
        if (!differ_only_in_displacement(&first, &part))
            return false;
    }
    return true;
}

static bool are_evenly_spaced(const struct dataloop_sequence *parts, int64_t *stride)
{
    const int64_t *displacements = parts->displacements;
    *stride = parts->count > 1 ? distance(displacements[0], displacements[1]) : 0;
    for (int64_t index = 2; index < parts->count; index++)
        if (distance(displacements[index - 1], displacements[index]) != *stride)
            return false;
    return true;
}

struct typemap typemap_concat_end(struct typemap_concat *concat)
{
    struct dataloop_sequence *parts = concat->parts;
    struct typemap whole = concat->whole;
    if (has_failed(concat->builder) || parts->count == 0) {
        dataloop_sequences_free(parts);
        return whole;
    }
    int64_t stride;
    bool alike = are_alike(parts);
    if (alike && are_evenly_spaced(parts, &stride)) {
        whole.loop = repeated(concat->builder, sequence_part(parts, 0), parts->count, stride);
        dataloop_sequences_free(parts);
        return whole;
    }
    if (alike && !parts->loops)
        parts->run_size = parts->starts[1];
    own_sequence(concat->builder, parts);
    whole.loop = (struct dataloop){.count = 1, .size = whole.size, .body = parts};
    return whole;
}
