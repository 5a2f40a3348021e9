/* Random nested datatypes, each with a model: its type map as a plain list, built as the standard
 * defines each constructor. The bounds follow datatype_bounds_rule. */
#pragma once

#include "check.h"
#include "datatype/calls.h"
#include "datatype/datatype.h"

enum { MAP_LIMIT = 600, BLOCK_LIMIT = 5, DIMENSION_LIMIT = 3 };

struct entry {
    uint32_t type; /* a basic type, WEFT_LB or WEFT_UB */
    int64_t displacement;
};

/* What other libraries take bounds from: those of each copy of an old type. */
struct copies {
    int64_t lower, upper, alignment;
    const struct datatype *first;
    bool any, mixed, resized;
    bool has_empty; /* which the model leaves to test_type_bounds.py */
};

struct model {
    struct datatype *type;
    struct entry *entries;
    int count;
    int64_t size, lower, extent, true_lower, true_upper;
    int64_t nested_upper; /* the highest upper bound of a nested type with data, or INT64_MIN */
    int combiner;
    struct copies copies;
};

static inline int64_t entry_size(struct entry entry)
{
    return datatype_predefined(entry.type)->size;
}

static inline void model_add(struct model *model, uint32_t type, int64_t displacement)
{
    model->entries = realloc(model->entries, (model->count + 1) * sizeof *model->entries);
    CHECK(model->entries);
    model->entries[model->count++] = (struct entry){type, displacement};
}

static inline void record_copy(struct copies *copies, const struct model *old, int64_t displacement)
{
    bool sticks = datatype_bounds_rule == BOUNDS_OF_OPENMPI && old->copies.resized;
    int64_t lower = displacement + old->lower, upper = lower + old->extent;
    bool replaces = !copies->any || (sticks && !copies->resized);
    if (replaces || sticks == copies->resized) {
        copies->lower = replaces ? lower : MIN(copies->lower, lower);
        copies->upper = replaces ? upper : MAX(copies->upper, upper);
    }
    copies->any = true;
    copies->resized |= sticks;
    copies->alignment = MAX(copies->alignment, old->copies.alignment);
}

static inline void pad_copies(struct copies *copies)
{
    while (copies->any && !copies->resized && (copies->upper - copies->lower) % copies->alignment)
        copies->upper++;
}

static inline void record_type(struct copies *copies, const struct model *old, int64_t count)
{
    const struct datatype *type = old->type;
    while (type->contents.combiner == WEFT_COMBINER_DUP)
        type = type->contents.types[0];
    copies->mixed |= copies->first && copies->first != type;
    copies->first = type;
    copies->has_empty |= count == 0 || old->size == 0 || old->copies.has_empty;
}

static inline void model_add_copies(struct model *model, const struct model *old, int64_t copies,
                                    int64_t displacement)
{
    record_type(&model->copies, old, copies);
    for (int64_t copy = 0; copy < copies; copy++, displacement += old->extent) {
        record_copy(&model->copies, old, displacement);
        for (int at = 0; at < old->count; at++)
            model_add(model, old->entries[at].type, displacement + old->entries[at].displacement);
        if (old->size)
            model->nested_upper = MAX(model->nested_upper, displacement + old->lower + old->extent);
    }
}

static inline void model_resize(struct model *model, int64_t lower, int64_t extent)
{
    int kept = 0;
    for (int at = 0; at < model->count; at++)
        if (entry_size(model->entries[at]))
            model->entries[kept++] = model->entries[at];
    model->count = kept;
    model_add(model, WEFT_LB, lower);
    model_add(model, WEFT_UB, lower + extent);
    model->copies.lower = lower;
    model->copies.upper = lower + extent;
    model->copies.resized = true;
}

static inline void model_measure_as_peer(struct model *model)
{
    struct copies *copies = &model->copies;
    if (datatype_bounds_rule == BOUNDS_OF_OPENMPI || copies->mixed)
        pad_copies(copies);
    bool is_known = !copies->has_empty && model->size;
    model->lower = is_known ? copies->lower : model->type->lower_bound;
    model->extent = is_known ? copies->upper - copies->lower : model->type->extent;
}

static inline void model_measure(struct model *model)
{
    int64_t low = INT64_MAX, high = INT64_MIN, lower = INT64_MAX, upper = INT64_MIN, alignment = 1;
    for (int at = 0; at < model->count; at++) {
        struct entry entry = model->entries[at];
        if (entry.type == WEFT_LB) {
            lower = MIN(lower, entry.displacement);
        } else if (entry.type == WEFT_UB) {
            upper = MAX(upper, entry.displacement);
        } else {
            low = MIN(low, entry.displacement);
            high = MAX(high, entry.displacement + entry_size(entry));
            alignment = MAX(alignment, entry_size(entry));
            model->size += entry_size(entry);
        }
    }
    model->true_lower = model->size ? low : 0;
    model->true_upper = model->size ? high : 0;
    model->lower = lower != INT64_MAX ? lower : model->true_lower;
    model->extent =
        upper != INT64_MIN
            ? upper - lower
            : (int64_t)round_up(MAX(model->true_upper, model->nested_upper) - model->true_lower,
                                alignment);
    model->copies.alignment = alignment;
    if (datatype_bounds_rule != BOUNDS_OF_STANDARD && model->combiner != WEFT_COMBINER_NAMED)
        model_measure_as_peer(model);
}

static inline void model_free(struct model *model)
{
    if (!model->type->permanent)
        CHECK_EQUAL(weft_type_free(&model->type), 0);
    free(model->entries);
}

static inline struct model random_model(int depth);

static inline void make_basic(struct model *model)
{
    static const uint32_t basics[] = {WEFT_CHAR,      WEFT_SHORT,     WEFT_INT,
                                      WEFT_INT,       WEFT_DOUBLE,    WEFT_LONG,
                                      WEFT_INTEGER16, WEFT_SHORT_INT, WEFT_DOUBLE_INT};
    uint32_t index = basics[random_below(COUNT_OF(basics))];
    model->type = datatype_predefined(index);
    if (index == WEFT_SHORT_INT || index == WEFT_DOUBLE_INT) {
        model_add(model, index == WEFT_SHORT_INT ? WEFT_SHORT : WEFT_DOUBLE, 0);
        model_add(model, WEFT_INT, index == WEFT_SHORT_INT ? 4 : 8);
    } else {
        model_add(model, index, 0);
    }
}

static inline int make_vector(struct model *model, const struct model *old)
{
    int64_t count = random_below(old->count <= 2 ? 80 : 6), length = random_below(4);
    bool in_bytes = model->combiner == WEFT_COMBINER_HVECTOR;
    int64_t stride = in_bytes ? random_between(-20, 90) : random_between(-3, 5);
    for (int64_t block = 0; block < count; block++)
        model_add_copies(model, old, length, block * stride * (in_bytes ? 1 : old->extent));
    return (in_bytes ? weft_type_create_hvector : weft_type_vector)(count, length, stride,
                                                                    old->type, &model->type, false);
}

/* Blocks often touch or are evenly spaced, which the optimiser looks for. */
static inline int make_list(struct model *model, const struct model *old)
{
    int combiner = model->combiner;
    bool one_length =
        combiner == WEFT_COMBINER_INDEXED_BLOCK || combiner == WEFT_COMBINER_HINDEXED_BLOCK;
    bool scaled = combiner == WEFT_COMBINER_INDEXED || combiner == WEFT_COMBINER_INDEXED_BLOCK;
    int64_t count = random_below(BLOCK_LIMIT + 1), lengths[BLOCK_LIMIT] = {1},
            places[BLOCK_LIMIT] = {0};
    int64_t style = random_below(3), next = random_between(-4, 4);
    struct datatype *types[BLOCK_LIMIT] = {0};
    struct model other = random_model((int)random_below(2));
    for (int64_t block = 0; block < count; block++) {
        const struct model *part =
            combiner == WEFT_COMBINER_STRUCT && random_below(2) ? &other : old;
        types[block] = part->type;
        lengths[block] = block > 0 && (one_length || style == 0) ? lengths[0] : random_below(4);
        places[block] = style < 2 ? next : random_between(-9, 20) * (scaled ? 1 : 5);
        next += lengths[block] * (scaled ? 1 : part->extent) + (style == 0);
        model_add_copies(model, part, lengths[block], places[block] * (scaled ? old->extent : 1));
        if (datatype_bounds_rule == BOUNDS_OF_OPENMPI)
            pad_copies(&model->copies);
    }
    int error;
    if (combiner == WEFT_COMBINER_STRUCT)
        error = weft_type_create_struct(count, lengths, places, types, &model->type, false);
    else if (one_length)
        error = (scaled ? weft_type_create_indexed_block : weft_type_create_hindexed_block)(
            count, lengths[0], places, old->type, &model->type, false);
    else
        error = (scaled ? weft_type_indexed : weft_type_create_hindexed)(
            count, lengths, places, old->type, &model->type, false);
    model_free(&other);
    return error;
}

struct array_shape {
    int dimensions, order;
    int64_t sizes[DIMENSION_LIMIT];
    unsigned chosen[DIMENSION_LIMIT]; /* a bit for each index */
};

static inline void model_add_array(struct model *model, const struct model *old,
                                   const struct array_shape *shape)
{
    int64_t total = 1;
    for (int at = 0; at < shape->dimensions; at++)
        total *= shape->sizes[at];
    for (int64_t cell = 0; cell < total; cell++) {
        bool chosen = true;
        for (int64_t rank = 0, rest = cell; rank < shape->dimensions; rank++) {
            int64_t at = shape->order == WEFT_ORDER_C ? shape->dimensions - 1 - rank : rank;
            chosen &= shape->chosen[at] >> rest % shape->sizes[at] & 1;
            rest /= shape->sizes[at];
        }
        model_add_copies(model, old, chosen, cell * old->extent);
    }
    model_resize(model, 0, total * old->extent);
}

static inline struct array_shape random_shape(void)
{
    struct array_shape shape = {(int)random_between(1, DIMENSION_LIMIT),
                                random_below(2) ? WEFT_ORDER_C : WEFT_ORDER_FORTRAN,
                                {0},
                                {0}};
    for (int at = 0; at < shape.dimensions; at++)
        shape.sizes[at] = random_between(1, 15 / shape.dimensions);
    return shape;
}

static inline int make_subarray(struct model *model, const struct model *old)
{
    struct array_shape shape = random_shape();
    int64_t subsizes[DIMENSION_LIMIT], starts[DIMENSION_LIMIT];
    for (int at = 0; at < shape.dimensions; at++) {
        subsizes[at] = random_between(1, shape.sizes[at]);
        starts[at] = random_between(0, shape.sizes[at] - subsizes[at]);
        shape.chosen[at] = ((1U << subsizes[at]) - 1) << starts[at];
    }
    model_add_array(model, old, &shape);
    return weft_type_create_subarray(shape.dimensions, shape.sizes, subsizes, starts, shape.order,
                                     old->type, &model->type, false);
}

static inline int make_darray(struct model *model, const struct model *old)
{
    struct array_shape shape = random_shape();
    int kinds[DIMENSION_LIMIT], blocks[DIMENSION_LIMIT], grid[DIMENSION_LIMIT], size = 1, rank = 0;
    for (int at = 0; at < shape.dimensions; at++) {
        kinds[at] = (int[]){WEFT_DISTRIBUTE_NONE, WEFT_DISTRIBUTE_BLOCK,
                            WEFT_DISTRIBUTE_CYCLIC}[random_below(3)];
        grid[at] = kinds[at] == WEFT_DISTRIBUTE_NONE ? 1 : (int)random_between(1, 3);
        int coordinate = (int)random_below(grid[at]), extra = (int)random_below(3);
        int block = kinds[at] == WEFT_DISTRIBUTE_CYCLIC
                        ? 1
                        : (int)(shape.sizes[at] + grid[at] - 1) / grid[at];
        blocks[at] = extra ? block + extra : WEFT_DISTRIBUTE_DFLT_DARG;
        for (int index = 0; index < shape.sizes[at]; index++)
            shape.chosen[at] |= (unsigned)(index / (block + extra) % grid[at] == coordinate)
                                << index;
        size *= grid[at];
        rank = rank * grid[at] + coordinate;
    }
    model_add_array(model, old, &shape);
    return weft_type_create_darray(size, rank, shape.dimensions, shape.sizes, kinds, blocks, grid,
                                   shape.order, old->type, &model->type, false);
}

static inline int make_derived(struct model *model, const struct model *old)
{
    int64_t count = random_below(5), lower = random_between(-8, 8);
    int64_t extent = random_below(2) ? old->size : old->extent + random_between(-12, 12);
    switch (model->combiner) {
    case WEFT_COMBINER_DUP:
        model_add_copies(model, old, 1, 0);
        return weft_type_dup(old->type, &model->type);
    case WEFT_COMBINER_CONTIGUOUS:
        model_add_copies(model, old, count, 0);
        return weft_type_contiguous(count, old->type, &model->type, false);
    case WEFT_COMBINER_RESIZED:
        model_add_copies(model, old, 1, 0);
        model_resize(model, lower, extent);
        return weft_type_create_resized(old->type, lower, extent, &model->type, false);
    case WEFT_COMBINER_VECTOR:
    case WEFT_COMBINER_HVECTOR:
        return make_vector(model, old);
    case WEFT_COMBINER_SUBARRAY:
        return make_subarray(model, old);
    case WEFT_COMBINER_DARRAY:
        return make_darray(model, old);
    default:
        return make_list(model, old);
    }
}

static inline struct model random_model(int depth)
{
    static const int combiners[] = {
        WEFT_COMBINER_DUP,           WEFT_COMBINER_CONTIGUOUS,     WEFT_COMBINER_VECTOR,
        WEFT_COMBINER_HVECTOR,       WEFT_COMBINER_INDEXED,        WEFT_COMBINER_HINDEXED,
        WEFT_COMBINER_INDEXED_BLOCK, WEFT_COMBINER_HINDEXED_BLOCK, WEFT_COMBINER_STRUCT,
        WEFT_COMBINER_STRUCT,        WEFT_COMBINER_SUBARRAY,       WEFT_COMBINER_DARRAY,
        WEFT_COMBINER_RESIZED};
    struct model model = {.nested_upper = INT64_MIN, .combiner = WEFT_COMBINER_NAMED};
    if (depth == 0) {
        make_basic(&model);
    } else {
        struct model old = random_model(depth - 1);
        if (old.count > MAP_LIMIT / 4 || llabs(old.extent) > 8 * KIB)
            return old;
        model.combiner = combiners[random_below(COUNT_OF(combiners))];
        CHECK_EQUAL(make_derived(&model, &old), 0);
        model_free(&old);
    }
    model_measure(&model);
    return model;
}
