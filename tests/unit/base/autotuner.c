/* The autotuner tries both methods, keeps the faster, and notices when that changes. Copies that
 * bypass the caches are right at every alignment. */
#include "base/clock.h"
#include "base/copy.h"
#include "check.h"

enum { USES = 20000, LONGEST = 3 * SHORTEST_ADAPTIVE_COPY };

/* Costs are simulated by moving the start time back, further than any real delay. */
static int count_special(struct autotuner *tuner, int64_t usual_cost, int64_t special_cost)
{
    int special = 0;
    for (int i = 0; i < USES; i++) {
        struct autotuner_trial trial = autotuner_begin(tuner);
        special += trial.special;
        if (trial.start_time)
            trial.start_time -= trial.special ? special_cost : usual_cost;
        autotuner_end(tuner, trial, MIB, 75);
    }
    return special;
}

static void copy_at_random(struct autotuner *tuner)
{
    static unsigned char from[LONGEST + CACHE_LINE], to[LONGEST + 2 * CACHE_LINE];
    size_t size = (size_t)random_between(SHORTEST_PIECE_COPY, LONGEST);
    size_t skew = (size_t)random_below(CACHE_LINE);
    const unsigned char *start = from + random_below(CACHE_LINE);
    for (size_t i = 0; i < sizeof from; i++)
        from[i] = (unsigned char)(random_next() | 1);
    memset(to, 0, sizeof to);
    copy_adaptively(tuner, STAGING_BUFFER, to + skew, start, size);
    for (size_t i = 0; i < sizeof to; i++)
        CHECK_EQUAL(to[i], i >= skew && i < skew + size ? start[i - skew] : 0);
}

/* One long sample of the other method ends the round. */
static void check_long_trial(void)
{
    struct autotuner tuner = {0};
    int special = 0;
    while (tuner.untimed_uses == 0) {
        struct autotuner_trial trial = autotuner_begin(&tuner);
        special += trial.special;
        trial.start_time -= trial.special ? SECOND : SECOND / 4;
        autotuner_end(&tuner, trial, MIB, 75);
    }
    CHECK(special == 1 && !tuner.special);
}

int main(void)
{
    enum { QUICK = 300 * 1000 * 1000, SLOW = 2 * QUICK };
    struct autotuner tuner = {0};
    int special = count_special(&tuner, QUICK, SLOW);
    CHECK(special > 0 && special < USES / 20);
    CHECK(count_special(&tuner, SLOW, QUICK) > USES * 3 / 4);
    CHECK(count_special(&tuner, SLOW, SLOW / 10 * 9) < USES / 4);
    check_long_trial();
    for (int i = 0; i < 200; i++)
        copy_at_random(&(struct autotuner){.special = i % 2, .untimed_uses = 1});
    return 0;
}
