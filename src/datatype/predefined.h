/* What the other files of this layer need to know of predefined types. */
#pragma once

#include "datatype/datatype.h"

/* Where the index lies in a pair's memory. */
static inline int64_t pair_index_offset(const struct datatype *pair)
{
    return pair->true_extent - pair->recipe.types[1]->size;
}

/* The predefined type without a name that a recipe of an F90 combiner stands for:
 * the same one each time, with a new reference. */
int unnamed_type_find(const struct recipe *recipe, struct datatype **type);
