/* Matching as the standard words it: two lists, each searched from its oldest entry. */
#pragma once

#include "base/constants.h"
#include "check.h"

enum { MODEL_LIMIT = 4096, NOBODY = -1 };

struct model_entry {
    int source, tag, id;
};

struct model_queue {
    struct model_entry entries[MODEL_LIMIT];
    int count;
};

static inline void model_add(struct model_queue *queue, int source, int tag, int id)
{
    CHECK(queue->count < MODEL_LIMIT);
    queue->entries[queue->count++] = (struct model_entry){source, tag, id};
}

static inline int model_remove(struct model_queue *queue, int at)
{
    int id = queue->entries[at].id;
    memmove(&queue->entries[at], &queue->entries[at + 1],
            (size_t)(--queue->count - at) * sizeof *queue->entries);
    return id;
}

/* Removes the oldest entry that fits, and gives its id or NOBODY. Either side may have wildcards.
 */
static inline int model_take(struct model_queue *queue, int source, int tag)
{
    for (int at = 0; at < queue->count; at++) {
        const struct model_entry *entry = &queue->entries[at];
        if ((entry->source == source || entry->source == WEFT_ANY_SOURCE ||
             source == WEFT_ANY_SOURCE) &&
            (entry->tag == tag || entry->tag == WEFT_ANY_TAG || tag == WEFT_ANY_TAG))
            return model_remove(queue, at);
    }
    return NOBODY;
}
