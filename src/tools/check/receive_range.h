/* Keeps the address ranges that active receives may write, to find two that share a byte. */
#pragma once

#include "base/list.h"
#include "coll/span.h"
#include "tools/check/site.h"

enum range_store { RANGE_NOT_STORED, RANGE_IN_ASCENDING_LIST, RANGE_IN_TREE, RANGE_IN_GAPPED_LIST };

struct address_interval {
    uintptr_t low, high;
};

struct receive_range {
    struct address_interval bounds; /* first, as the tree compares by it */
    struct span span;
    struct check_site *site;
    enum range_store store;
    bool is_dense; /* it has no gaps */
    struct list link;
    struct address_interval *runs; /* in order; listed only when its bounds meet another's */
    size_t run_count;
};

/* Whether a byte is in two of its first runs. */
bool span_overlaps_itself(const struct span *span);

/* Reports an overlap with a buffer that has been added. */
void receive_range_check(const struct span *span, struct check_site *site);

/* The same, and then adds the buffer, whose type must live until it is removed. */
void receive_range_add(struct receive_range *range, const struct span *span,
                       struct check_site *site);
void receive_range_remove(struct receive_range *range);
