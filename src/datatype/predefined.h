/* The layout of pair types, and the predefined types without a name. */
#pragma once

#include "datatype/datatype.h"

#include <assert.h>

/* Where the index lies in a pair's memory. */
static inline int64_t pair_index_offset(const struct datatype *pair)
{
    assert(pair->family == FAMILY_PAIR);
    return pair->true_extent - pair->contents.types[1]->size;
}

/* The predefined type without a name for contents with an F90 combiner: the same one each time,
 * with a new reference. */
int datatype_find_f90(const struct datatype_contents *contents, struct datatype **type);
