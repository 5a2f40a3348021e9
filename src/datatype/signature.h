/* A type's signature: the basic types of its data in packed order, a pair counting as two. */
#pragma once

#include "datatype/datatype.h"

/* The basic elements in the first `bytes` of the packed stream; WEFT_UNDEFINED if one is cut. */
int64_t signature_elements(const struct datatype *type, int64_t bytes);

/* The packed size of the first so many basic elements. Refuses one that is beyond 64 bits. */
int signature_bytes(const struct datatype *type, int64_t elements, int64_t *bytes);

/* Is called for `count` consecutive elements of one basic type, and returns whether to go on. */
typedef bool signature_visitor(void *context, struct datatype *basic, int64_t count);

/* Calls the visitor for all of `count` elements of the type, and returns whether it got to the
 * end. */
bool signature_walk(const struct datatype *type, int64_t count, signature_visitor *visit,
                    void *context);
