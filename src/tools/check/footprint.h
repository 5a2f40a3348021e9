/* The memory that receives in flight may write, kept so as to find two that share a byte. */
#pragma once

#include "base/list.h"
#include "coll/span.h"
#include "tools/check/site.h"

enum footprint_home { HOME_NONE, HOME_ASCENDING, HOME_TREE, HOME_GAPPED };

struct interval {
    uintptr_t low, high;
};

struct footprint {
    struct interval bounds; /* first, as the tree compares by it */
    struct span span;
    struct site *site;
    enum footprint_home home;
    bool solid; /* it has all of its bounds */
    struct list link;
    struct interval *runs; /* in order; listed only when its bounds meet another's */
    size_t run_count;
};

/* Reports an overlap with a buffer that has been claimed. */
void footprint_probe(struct span span, struct site *site);

/* The same, and then claims the buffer, whose type must live until it is released. */
void footprint_claim(struct footprint *footprint, struct span span, struct site *site);
void footprint_release(struct footprint *footprint);
