/* Ranges of tags never overlap, are refused only when no gap fits, and are taken without a look at
 * the earlier ones. */
#include "p2p/modes/tag_ranges.h"

#include "check.h"

#include <sys/mman.h>

enum { TAGS = 200, RANGES = 30, PROTECTED = 256 * KIB };

static int64_t longest_gap(const bool *used)
{
    int64_t longest = 0;
    for (int64_t tag = 0, gap = 0; tag < TAGS; tag++) {
        gap = used[tag] ? 0 : gap + 1;
        longest = MAX(longest, gap);
    }
    return longest;
}

static void mark(bool *used, const struct tag_range *range, bool value)
{
    CHECK(range->first >= 0 && range->first + range->count <= TAGS);
    for (int64_t tag = range->first; tag < range->first + range->count; tag++) {
        CHECK(used[tag] != value);
        used[tag] = value;
    }
}

static void agrees_with_bitmap(void)
{
    static struct tag_space space = TAG_SPACE_EMPTY(space, TAGS);
    static struct tag_range ranges[RANGES];
    bool used[TAGS] = {0}, taken[RANGES] = {0};
    for (int step = 0; step < 20000; step++) {
        int64_t i = random_below(RANGES), count = random_between(1, 25);
        if (taken[i]) {
            tag_range_release(&space, &ranges[i]);
            mark(used, &ranges[i], taken[i] = false);
            continue;
        }
        taken[i] = tag_range_take(&space, &ranges[i], count);
        CHECK_EQUAL(taken[i], count <= longest_gap(used));
        if (taken[i])
            mark(used, &ranges[i], true);
    }
}

static void earlier_ranges_are_not_read(void)
{
    static struct tag_space space = TAG_SPACE_EMPTY(space, INT32_MAX);
    size_t size = (size_t)4 * PROTECTED, count = size / sizeof(struct tag_range);
    struct tag_range *ranges =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(ranges != MAP_FAILED);
    for (size_t i = 0; i < count; i++) {
        if (i == count / 2)
            CHECK_EQUAL(mprotect(ranges, PROTECTED, PROT_NONE), 0);
        CHECK(tag_range_take(&space, &ranges[i], 3));
    }
    munmap(ranges, size);
}

int main(void)
{
    agrees_with_bitmap();
    earlier_ranges_are_not_read();
    return 0;
}
