#include "datatype/recipe.h"

#include "base/error.h"
#include "datatype/bounds.h"
#include "datatype/predefined.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

enum bounds_rule datatype_bounds_rule;

const char *recipe_arguments(int combiner)
{
    switch (combiner) {
    case WEFT_COMBINER_NAMED:
    case WEFT_COMBINER_DUP:
        return "";
    case WEFT_COMBINER_CONTIGUOUS:
        return "c";
    case WEFT_COMBINER_VECTOR:
        return "ccc";
    case WEFT_COMBINER_HVECTOR:
        return "cca";
    case WEFT_COMBINER_INDEXED:
        return "cCC";
    case WEFT_COMBINER_HINDEXED:
    case WEFT_COMBINER_STRUCT:
        return "cCA";
    case WEFT_COMBINER_INDEXED_BLOCK:
        return "ccC";
    case WEFT_COMBINER_HINDEXED_BLOCK:
        return "ccA";
    case WEFT_COMBINER_SUBARRAY:
        return "iCCCi";
    case WEFT_COMBINER_DARRAY:
        return "iiiCIIIi";
    case WEFT_COMBINER_F90_REAL:
    case WEFT_COMBINER_F90_COMPLEX:
        return "ii";
    case WEFT_COMBINER_F90_INTEGER:
        return "i";
    case WEFT_COMBINER_RESIZED:
        return "aa";
    default:
        return NULL;
    }
}

static bool is_f90(int combiner)
{
    return combiner == WEFT_COMBINER_F90_REAL || combiner == WEFT_COMBINER_F90_COMPLEX ||
           combiner == WEFT_COMBINER_F90_INTEGER;
}

/* Whether it has as many numbers and types as its combiner takes. */
static bool is_well_formed(const struct recipe *recipe)
{
    const char *arguments = recipe_arguments(recipe->combiner);
    if (!arguments || recipe->combiner == WEFT_COMBINER_NAMED)
        return false;
    int64_t length = recipe_length(recipe), numbers = 0;
    for (; *arguments; arguments++) {
        if (isupper(*arguments) && (length < 0 || length > recipe->number_count))
            return false;
        numbers += isupper(*arguments) ? length : 1;
    }
    int64_t types = is_f90(recipe->combiner) ? 0 : 1;
    if (recipe->combiner == WEFT_COMBINER_STRUCT)
        types = length;
    return recipe->number_count == numbers && recipe->type_count == types;
}

static int check_count(int64_t count)
{
    if (count < 0)
        return fail(WEFT_ERR_COUNT,
                    "a datatype's count or block length is %" PRId64 "; it must not be negative",
                    count);
    return 0;
}

static ALWAYS_INLINE int block_outline(struct workshop *shop, struct recipe_block block,
                                       struct outline *outline)
{
    TRY(check_count(block.count));
    TRY(check_count(block.length));
    *outline = outline_of(block.type);
    outline_repeat(shop, outline, block.length, block.type->extent);
    if (block.count != 1)
        outline_repeat(shop, outline, block.count, block.stride);
    outline_shift(shop, outline, block.displacement);
    return 0;
}

/* Serves the four indexed constructors and the one for structs. */
static int list_outline(struct workshop *shop, const struct recipe *recipe, struct outline *outline)
{
    int64_t count = recipe_block_count(recipe);
    int error = recipe_has_one_length(recipe) ? check_count(recipe->numbers[1]) : 0;
    struct chain chain = chain_begin(shop, count);
    for (int64_t index = 0; index < count && !error; index++) {
        struct outline block;
        error = block_outline(shop, recipe_block(shop, recipe, index), &block);
        if (!error)
            chain_append(&chain, &block);
    }
    *outline = chain_end(&chain);
    return error;
}

static int recipe_outline(struct workshop *shop, const struct recipe *recipe,
                          struct outline *outline)
{
    if (recipe->type_count > 0)
        *outline = outline_of(recipe->types[0]);
    switch (recipe->combiner) {
    case WEFT_COMBINER_DUP:
        return 0;
    case WEFT_COMBINER_CONTIGUOUS:
    case WEFT_COMBINER_VECTOR:
    case WEFT_COMBINER_HVECTOR:
        return block_outline(shop, recipe_block(shop, recipe, 0), outline);
    case WEFT_COMBINER_SUBARRAY:
        return subarray_outline(shop, recipe, outline);
    case WEFT_COMBINER_DARRAY:
        return darray_outline(shop, recipe, outline);
    case WEFT_COMBINER_RESIZED:
        outline_resize(shop, outline, recipe->numbers[0], recipe->numbers[1]);
        return 0;
    default:
        return list_outline(shop, recipe, outline);
    }
}

/* Sets what follows from the signature alone. No sum overflows, as none exceeds the size. */
static void summarise_signature(struct datatype *type)
{
    type->alignment = 1;
    for (int64_t index = 0; index < type->recipe.type_count; index++) {
        const struct datatype *old = type->recipe.types[index];
        int64_t copies = datatype_copies_of(type, index);
        if (copies == 0)
            continue;
        type->basic = type->elements == 0 || type->basic == old->basic ? old->basic : NULL;
        type->elements += copies * old->elements;
        type->external_size += copies * old->external_size;
        type->alignment = MAX(type->alignment, old->alignment);
    }
}

static int build(struct workshop *shop, struct datatype *type)
{
    const struct recipe *recipe = &type->recipe;
    for (int64_t index = 0; index < recipe->type_count; index++)
        type->depth = MAX(type->depth, recipe->types[index]->depth + 1);
    if (type->depth > DATATYPE_DEPTH_LIMIT)
        return fail(WEFT_ERR_TYPE,
                    "datatypes may be nested %d deep; join many pieces in one "
                    "MPI_Type_create_struct, not one at a time",
                    DATATYPE_DEPTH_LIMIT);
    struct outline outline = {0};
    TRY(recipe_outline(shop, recipe, &outline));
    if (!shop->overflowed) {
        type->size = outline.size;
        summarise_signature(type);
        bounds_apply(shop, &outline, type);
        outline_apply(shop, &outline, type);
    }
    if (shop->overflowed)
        return fail(WEFT_ERR_VALUE_TOO_LARGE, "the new datatype's size or bounds are beyond 2^63 "
                                              "bytes; check its counts and displacements");
    if (shop->out_of_memory)
        return fail_no_memory("a datatype");
    return object_register(OBJECT_DATATYPE, &type->object);
}

struct datatype *datatype_draft(int combiner, int64_t number_count, int64_t type_count)
{
    struct datatype *draft = malloc(sizeof *draft + number_count * sizeof(int64_t) +
                                    type_count * sizeof(struct datatype *));
    if (!draft)
        return NULL;
    int64_t *numbers = (int64_t *)(draft + 1);
    *draft = (struct datatype){.recipe = {.combiner = combiner,
                                          .rule = datatype_bounds_rule,
                                          .number_count = number_count,
                                          .type_count = type_count,
                                          .numbers = numbers,
                                          .types = (struct datatype **)(numbers + number_count)}};
    return draft;
}

int datatype_finish(struct datatype *draft, struct datatype **type)
{
    const struct recipe *recipe = &draft->recipe;
    if (!is_well_formed(recipe)) {
        free(draft);
        return fail(WEFT_ERR_TYPE, "a datatype's description is damaged");
    }
    if (is_f90(recipe->combiner)) {
        int error = unnamed_type_find(recipe, type);
        free(draft);
        return error;
    }
    struct workshop shop = {0};
    int error = build(&shop, draft);
    if (error) {
        sequences_free(shop.sequences);
        free(draft);
        return error;
    }
    draft->sequences = shop.sequences;
    for (int64_t index = 0; index < recipe->type_count; index++)
        datatype_retain(recipe->types[index]);
    *type = draft;
    return 0;
}
