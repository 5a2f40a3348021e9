#include "datatype/bounds.h"

#include "datatype/recipe.h"

struct bounds {
    int64_t lower, upper;
    bool has_lower_marker, has_upper_marker;
    int alignment;
};

static inline void pad(struct workshop *shop, struct bounds *bounds)
{
    int64_t extent = checked_subtract(shop, bounds->upper, bounds->lower);
    if (extent & (bounds->alignment - 1)) /* a power of two */
        bounds->upper =
            checked_add(shop, bounds->upper, bounds->alignment - extent % bounds->alignment);
}

/* Without a marker, a bound is the lowest or highest entry of the type map, markers of the other
 * kind included. The extent reaches at least to `end`, and is padded to the alignment. */
static struct bounds by_standard(struct workshop *shop, const struct outline *outline, int64_t end,
                                 int alignment)
{
    struct bounds bounds = {outline->size ? outline->low : 0, 0, outline->has_lower_marker,
                            outline->has_upper_marker, alignment};
    if (outline->has_lower_marker)
        bounds.lower = outline->lower_marker;
    else if (outline->has_upper_marker && (!outline->size || outline->upper_marker < bounds.lower))
        bounds.lower = outline->upper_marker;
    if (outline->has_upper_marker) {
        bounds.upper = outline->upper_marker;
    } else {
        bounds.upper = outline->size ? MAX(end, bounds.lower) : bounds.lower;
        pad(shop, &bounds);
    }
    return bounds;
}

/* Extends the bounds over `count` copies that are `stride` bytes apart. */
static inline void repeat(struct workshop *shop, struct bounds *bounds, int64_t count,
                          int64_t stride)
{
    int64_t *moved = stride < 0 ? &bounds->lower : &bounds->upper;
    *moved = checked_add(shop, *moved, checked_multiply(shop, count - 1, stride));
}

/* Places the bounds of the old type, padding and all, and not its data. */
static ALWAYS_INLINE struct bounds of_block(struct workshop *shop, struct recipe_block block)
{
    const struct datatype *old = block.type;
    struct bounds bounds = {.lower = checked_add(shop, old->lower_bound, block.displacement),
                            .has_lower_marker = old->has_lower_marker,
                            .has_upper_marker = old->has_upper_marker,
                            .alignment = old->alignment};
    bounds.upper = checked_add(shop, bounds.lower, old->extent);
    repeat(shop, &bounds, block.length, old->extent);
    repeat(shop, &bounds, block.count, block.stride);
    return bounds;
}

/* A bound from a marker wins over one that is not. */
static inline void widen(struct bounds *whole, struct bounds part)
{
    if (part.has_lower_marker == whole->has_lower_marker)
        whole->lower = MIN(whole->lower, part.lower);
    else if (part.has_lower_marker)
        whole->lower = part.lower;
    if (part.has_upper_marker == whole->has_upper_marker)
        whole->upper = MAX(whole->upper, part.upper);
    else if (part.has_upper_marker)
        whole->upper = part.upper;
    whole->has_lower_marker |= part.has_lower_marker;
    whole->has_upper_marker |= part.has_upper_marker;
    whole->alignment = MAX(whole->alignment, part.alignment);
}

static const struct bounds no_blocks = {INT64_MAX, INT64_MIN, false, false, 1};
static const struct bounds empty = {.alignment = 1};

static bool is_struct(const struct recipe *recipe)
{
    return recipe->combiner == WEFT_COMBINER_STRUCT;
}

static bool has_padding(const struct datatype *type)
{
    return !type->has_lower_marker && !type->has_upper_marker && type->extent > type->true_extent;
}

/* The standard's formula drops the padding of a nested type that is misaligned. Every library keeps
 * it, so that the extent holds each member's whole C struct, and mpi4py needs that to make a NumPy
 * type. */
static int64_t padded_end(struct workshop *shop, const struct outline *outline,
                          const struct recipe *recipe)
{
    int64_t end = outline->high;
    if (outline->has_upper_marker || (!is_struct(recipe) && !has_padding(recipe->types[0])))
        return end;
    for (int64_t index = 0; index < recipe_block_count(recipe); index++) {
        struct recipe_block block = recipe_block(shop, recipe, index);
        if (block.length > 0 && block.count > 0 && has_padding(block.type))
            end = MAX(end, of_block(shop, block).upper);
    }
    return end;
}

static bool has_equal_blocks(const struct recipe *recipe)
{
    return recipe_is_vector(recipe) || recipe_has_one_length(recipe);
}

/* Open MPI keeps markers as the standard does, but pads after each block. A type without data
 * has a place in a struct, and where all blocks have one length. */
static struct bounds by_openmpi(struct workshop *shop, const struct recipe *recipe)
{
    struct bounds whole = no_blocks;
    bool any = false, places_empty = is_struct(recipe) || has_equal_blocks(recipe);
    for (int64_t index = 0; index < recipe_block_count(recipe); index++) {
        struct recipe_block block = recipe_block(shop, recipe, index);
        if (block.length == 0 || block.count == 0 || (block.type->size == 0 && !places_empty))
            continue;
        any = true;
        widen(&whole, of_block(shop, block));
        if (!whole.has_upper_marker)
            pad(shop, &whole);
    }
    return any ? whole : empty;
}

static bool is_marker(const struct datatype *type)
{
    return type->permanent && type->size == 0;
}

static bool mixes_types(const struct recipe *recipe)
{
    const struct datatype *first = NULL;
    for (int64_t index = 0; index < recipe->type_count; index++) {
        const struct datatype *type = recipe->types[index];
        while (type->recipe.combiner == WEFT_COMBINER_DUP)
            type = type->recipe.types[0];
        if (is_marker(type))
            continue;
        if (first && type != first)
            return true;
        first = type;
    }
    return false;
}

/* In MPICH no bound sticks, and only a struct of several types is padded. Its last MPI_LB and
 * MPI_UB then replace the bounds. Where all blocks have one length, they have a place even if that
 * is 0. */
static struct bounds by_mpich(struct workshop *shop, const struct recipe *recipe)
{
    struct bounds whole = no_blocks;
    bool any = false, has_markers = false, places_empty = has_equal_blocks(recipe);
    for (int64_t index = 0; index < recipe_block_count(recipe); index++) {
        struct recipe_block block = recipe_block(shop, recipe, index);
        has_markers |= is_marker(block.type);
        if ((block.length == 0 && !places_empty) || block.count == 0 || is_marker(block.type))
            continue;
        any |= block.type->size > 0;
        struct bounds part = of_block(shop, block);
        part.has_lower_marker = part.has_upper_marker = false;
        widen(&whole, part);
    }
    if (!any)
        whole = empty;
    if (mixes_types(recipe))
        pad(shop, &whole);
    for (int64_t index = 0; has_markers && index < recipe_block_count(recipe); index++) {
        struct recipe_block block = recipe_block(shop, recipe, index);
        if (is_marker(block.type))
            *(block.type->has_lower_marker ? &whole.lower : &whole.upper) = block.displacement;
    }
    return whole;
}

static struct bounds by_rule(struct workshop *shop, const struct outline *outline,
                             const struct datatype *type)
{
    const struct recipe *recipe = &type->recipe;
    switch (recipe->combiner) {
    case WEFT_COMBINER_DUP:
        return of_block(shop, (struct recipe_block){recipe->types[0], .length = 1, .count = 1});
    case WEFT_COMBINER_RESIZED:
    case WEFT_COMBINER_SUBARRAY:
    case WEFT_COMBINER_DARRAY:
        return by_standard(shop, outline, outline->high, type->alignment);
    default:
        if (recipe->rule == BOUNDS_OF_STANDARD)
            return by_standard(shop, outline, padded_end(shop, outline, recipe), type->alignment);
        return (recipe->rule == BOUNDS_OF_MPICH ? by_mpich : by_openmpi)(shop, recipe);
    }
}

void bounds_apply(struct workshop *shop, const struct outline *outline, struct datatype *type)
{
    struct bounds bounds = by_rule(shop, outline, type);
    type->lower_bound = bounds.lower;
    type->extent = checked_subtract(shop, bounds.upper, bounds.lower);
    type->has_lower_marker = bounds.has_lower_marker;
    type->has_upper_marker = bounds.has_upper_marker;
    type->alignment = bounds.alignment;
    type->true_lower_bound = outline->size ? outline->low : 0;
    type->true_extent = outline->size ? checked_subtract(shop, outline->high, outline->low) : 0;
}
