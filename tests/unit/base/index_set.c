/* An index set finds the same free index as a scan of an array does. */
#include "base/index_set.h"
#include "check.h"

enum { LIMIT = 3 * 64 * 64, STEPS = 5000 };

static bool taken[LIMIT + STEPS + 1];

int main(void)
{
    struct index_set set = {0};
    CHECK_EQUAL(index_set_next_free(&set, 77), 77);
    for (uint32_t index = 0; index < LIMIT; index++) {
        CHECK_EQUAL(index_set_next_free(&set, 0), index);
        CHECK(index_set_add(&set, index));
        taken[index] = true;
    }
    for (int step = 0; step < STEPS; step++) {
        uint32_t lowest = (uint32_t)random_below(LIMIT), expected = lowest;
        while (taken[expected])
            expected++;
        CHECK_EQUAL(index_set_next_free(&set, lowest), expected);
        if (random_below(4) == 0) {
            index_set_remove(&set, lowest);
            taken[lowest] = false;
        } else {
            CHECK(index_set_add(&set, expected));
            taken[expected] = true;
        }
    }
    index_set_clear(&set);
    CHECK_EQUAL(index_set_next_free(&set, 0), 0);
    return 0;
}
