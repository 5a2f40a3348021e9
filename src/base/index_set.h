/* A set of small numbers that are in use. Finding the lowest free one takes the same few steps
 * however many are taken. A zeroed set is empty. */
#pragma once

#include "base/compiler.h"

enum { INDEX_SET_LEVELS = 6 }; /* 64^6 is beyond any index */

struct index_set {
    /* Level 0 has a bit for each index. Each further one has a bit for each word of the level
     * below, which is set while that word is full. All lie in one allocation. */
    uint64_t *levels[INDEX_SET_LEVELS];
    uint32_t words; /* of level 0 */
};

/* The lowest index that is not in the set, and not below `lowest`. */
uint32_t index_set_next_free(const struct index_set *set, uint32_t lowest);

/* False if memory has run out. */
bool index_set_add(struct index_set *set, uint32_t index);
void index_set_remove(struct index_set *set, uint32_t index);

/* Empties the set, and frees its memory. */
void index_set_clear(struct index_set *set);
