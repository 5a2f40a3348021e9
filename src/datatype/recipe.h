/* Making a type from a recipe. All types are made this way, whether the recipe comes from a
 * constructor's arguments or from a peer, so every one passes the same checks. */
#pragma once

#include "datatype/outline.h"

/* The kinds of a combiner's numbers, a letter for each argument: i for an integer, c for a count,
 * a for an address, and a capital for an array of them. NULL for an unknown combiner. */
const char *recipe_arguments(int combiner);

/* The length of each of its arrays. */
static inline int64_t recipe_length(const struct recipe *recipe)
{
    int64_t position = recipe->combiner == WEFT_COMBINER_DARRAY ? 2 : 0;
    return position < recipe->number_count ? recipe->numbers[position] : 0;
}

static inline bool recipe_is_vector(const struct recipe *recipe)
{
    return recipe->combiner == WEFT_COMBINER_VECTOR || recipe->combiner == WEFT_COMBINER_HVECTOR;
}

static inline bool recipe_has_one_length(const struct recipe *recipe)
{
    return recipe->combiner == WEFT_COMBINER_INDEXED_BLOCK ||
           recipe->combiner == WEFT_COMBINER_HINDEXED_BLOCK;
}

/* A type that has only room for its recipe, which the caller fills. NULL without memory. */
struct datatype *datatype_draft(int combiner, int64_t number_count, int64_t type_count);

/* Takes the draft, also if it fails, and gives a reference to the type that its recipe means. */
int datatype_finish(struct datatype *draft, struct datatype **type);

/* `length` elements in a row at a displacement, `count` times, `stride` bytes apart. */
struct recipe_block {
    const struct datatype *type;
    int64_t displacement, length, count, stride;
};

/* A contiguous type or a vector is one block, and an indexed type or a struct a list of them. */
static inline int64_t recipe_block_count(const struct recipe *recipe)
{
    bool is_list = recipe->combiner != WEFT_COMBINER_CONTIGUOUS && !recipe_is_vector(recipe);
    return is_list ? recipe->numbers[0] : 1;
}

/* Inline, as a list may have millions of blocks. */
static ALWAYS_INLINE struct recipe_block recipe_block(struct workshop *shop,
                                                      const struct recipe *recipe, int64_t index)
{
    int combiner = recipe->combiner;
    const int64_t *numbers = recipe->numbers;
    const struct datatype *old = recipe->types[combiner == WEFT_COMBINER_STRUCT ? index : 0];
    bool scaled = combiner == WEFT_COMBINER_VECTOR || combiner == WEFT_COMBINER_INDEXED ||
                  combiner == WEFT_COMBINER_INDEXED_BLOCK;
    int64_t unit = scaled ? old->extent : 1;
    if (combiner == WEFT_COMBINER_CONTIGUOUS)
        return (struct recipe_block){old, .length = numbers[0], .count = 1};
    if (recipe_is_vector(recipe))
        return (struct recipe_block){
            old, .length = numbers[1], .count = numbers[0],
            .stride = numbers[0] > 1 ? checked_multiply(shop, numbers[2], unit) : 0};
    bool one_length = recipe_has_one_length(recipe);
    int64_t length = numbers[1 + (one_length ? 0 : index)];
    int64_t place = numbers[1 + (one_length ? 1 : numbers[0]) + index];
    int64_t displacement;
    /* A block of no elements may have any displacement. */
    if (__builtin_mul_overflow(place, unit, &displacement)) {
        shop->overflowed |= length > 0;
        displacement = 0;
    }
    return (struct recipe_block){old, displacement, length, .count = 1};
}

/* The two array constructors. They turn the outline of one element into that of the array. */
int subarray_outline(struct workshop *shop, const struct recipe *recipe, struct outline *outline);
int darray_outline(struct workshop *shop, const struct recipe *recipe, struct outline *outline);
