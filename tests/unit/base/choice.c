/* A choice tries both ways, keeps the quicker, and notices when that changes. Copies that bypass
 * the caches are right at every alignment. */
#include "base/clock.h"
#include "base/copy.h"
#include "check.h"

enum { USES = 20000, LONGEST = 3 * SHORTEST_ADAPTIVE_COPY };

/* Costs are put on the clock's record, so that no real delay can match them. */
static int count_special(struct autotuner *choice, int64_t usual_cost, int64_t special_cost)
{
    int special = 0;
    for (int i = 0; i < USES; i++) {
        struct autotuner_trial use = autotuner_begin(choice);
        special += use.special;
        if (use.began)
            use.began -= use.special ? special_cost : usual_cost;
        autotuner_end(choice, use, MIB, 75);
    }
    return special;
}

static void copy_at_random(struct autotuner *choice)
{
    static unsigned char from[LONGEST + CACHE_LINE], to[LONGEST + 2 * CACHE_LINE];
    size_t size = (size_t)random_between(SHORTEST_PIECE_COPY, LONGEST);
    size_t skew = (size_t)random_below(CACHE_LINE);
    const unsigned char *start = from + random_below(CACHE_LINE);
    for (size_t i = 0; i < sizeof from; i++)
        from[i] = (unsigned char)(random_next() | 1);
    memset(to, 0, sizeof to);
    copy_adaptively(choice, STAGING_PERCENT, to + skew, start, size);
    for (size_t i = 0; i < sizeof to; i++)
        CHECK_EQUAL(to[i], i >= skew && i < skew + size ? start[i - skew] : 0);
}

/* One long use of the other way ends its trial. */
static void check_long_trial(void)
{
    struct autotuner choice = {0};
    int special = 0;
    while (choice.rest == 0) {
        struct autotuner_trial use = autotuner_begin(&choice);
        special += use.special;
        use.began -= use.special ? SECOND : SECOND / 4;
        autotuner_end(&choice, use, MIB, 75);
    }
    CHECK(special == 1 && !choice.special);
}

int main(void)
{
    enum { QUICK = 300 * 1000 * 1000, SLOW = 2 * QUICK };
    struct autotuner choice = {0};
    int special = count_special(&choice, QUICK, SLOW);
    CHECK(special > 0 && special < USES / 20);
    CHECK(count_special(&choice, SLOW, QUICK) > USES * 3 / 4);
    CHECK(count_special(&choice, SLOW, SLOW / 10 * 9) < USES / 4);
    check_long_trial();
    for (int i = 0; i < 200; i++)
        copy_at_random(&(struct autotuner){.special = i % 2, .rest = 1});
    return 0;
}
