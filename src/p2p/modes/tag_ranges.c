#include "p2p/modes/tag_ranges.h"

bool tag_range_take(struct tag_space *space, struct tag_range *range, int64_t count)
{
    for (int laps = 0; laps < 2;) {
        const struct tag_range *next =
            space->next_range == &space->ranges
                ? NULL
                : CONTAINER_OF(space->next_range, struct tag_range, link);
        assert(!next || next->first >= space->next_tag);
        if (space->next_tag + count <= (next ? next->first : space->size)) {
            *range = (struct tag_range){.first = space->next_tag, .count = count};
            list_append(space->next_range, &range->link);
            space->next_tag += count;
            return true;
        }
        space->next_tag = next ? next->first + next->count : 0;
        space->next_range = space->next_range->next;
        laps += !next;
    }
    return false;
}

void tag_range_release(struct tag_space *space, struct tag_range *range)
{
    if (space->next_range == &range->link)
        space->next_range = range->link.next;
    list_remove(&range->link);
}
