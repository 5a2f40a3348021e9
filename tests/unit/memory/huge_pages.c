/* Long blocks are aligned, apart, and known until they are freed. Other memory is left alone.
 * labels: plain */
#include "memory/huge_pages.h"
#include "base/parameter.h"
#include "check.h"

enum { SLOTS = 6, STEPS = 300 };

int main(void)
{
    CHECK(!huge_pages_allocate(HUGE_PAGE, 64));
    parameters.huge_pages = true;
    CHECK(!huge_pages_allocate(HUGE_PAGE - 1, 64));
    CHECK(!huge_pages_allocate(HUGE_PAGE, 2 * HUGE_PAGE));
    CHECK(!huge_pages_allocate(INT64_MAX, 64));
    if (!huge_pages_free(huge_pages_allocate(HUGE_PAGE, 64)))
        test_skip("this system allows no huge pages");

    char *blocks[SLOTS] = {NULL};
    size_t sizes[SLOTS];
    for (int step = 0; step < STEPS; step++) {
        int slot = (int)random_below(SLOTS);
        char *block = blocks[slot];
        if (block) {
            CHECK(huge_pages_contain((uintptr_t)block + sizes[slot] - 1));
            CHECK_EQUAL(block[sizes[slot] - 1], slot);
            CHECK(!huge_pages_free(block + 1) && huge_pages_free(block));
            CHECK(!huge_pages_contain((uintptr_t)block));
            blocks[slot] = NULL;
        } else {
            sizes[slot] = HUGE_PAGE + 1 + (size_t)random_below(3) * 20 * MIB;
            blocks[slot] = block = huge_pages_allocate(sizes[slot], 64);
            CHECK(block && (uintptr_t)block % HUGE_PAGE == 0);
            block[sizes[slot] - 1] = (char)slot;
        }
        CHECK(!huge_pages_contain((uintptr_t)blocks) && !huge_pages_free(blocks));
    }
    return 0;
}
