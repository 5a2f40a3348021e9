/* Ranges of tags for partitioned sends. They are given out in rising order, and then again from the
 * start, around those in use. So a freed range rests for long, and a lap passes each range once. */
#pragma once

#include "base/list.h"

struct tag_range {
    struct list link;
    int64_t first, count;
};

struct tag_space {
    struct list ranges;      /* by rising tags */
    struct list *next_range; /* the first that is not below next_tag, or the list's head */
    int64_t next_tag, size;
};

#define TAG_SPACE_EMPTY(space, tags)                                                               \
    {                                                                                              \
        LIST_EMPTY((space).ranges), &(space).ranges, 0, tags                                       \
    }

/* False if no gap is long enough. */
bool tag_range_take(struct tag_space *space, struct tag_range *range, int64_t count);

/* Also takes a range that was never taken, if its link is an empty list. */
void tag_range_release(struct tag_space *space, struct tag_range *range);
