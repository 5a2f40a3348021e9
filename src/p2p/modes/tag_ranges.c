#include "p2p/modes/tag_ranges.h"

bool tag_range_take(struct tag_space *space, struct tag_range *range, int64_t count)
{
    for (int laps = 0; laps < 2;) {
        bool at_end = space->next_range == &space->ranges;
        const struct tag_range *next = CONTAINER_OF(space->next_range, struct tag_range, link);
        assert(at_end || next->first >= space->next_tag);
        if (space->next_tag + count <= (at_end ? space->size : next->first)) {
            *range = (struct tag_range){.first = space->next_tag, .count = count};
            list_append(space->next_range, &range->link);
            space->next_tag += count;
            return true;
        }
        space->next_tag = at_end ? 0 : next->first + next->count;
        space->next_range = space->next_range->next;
        laps += at_end;
    }
    return false;
}

void tag_range_release(struct tag_space *space, struct tag_range *range)
{
    if (space->next_range == &range->link)
        space->next_range = range->link.next;
    list_remove(&range->link);
}
