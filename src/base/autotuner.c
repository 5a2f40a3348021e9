#include "base/autotuner.h"

#include "base/clock.h"

#include <assert.h>

enum {
    SAMPLES_PER_METHOD = 3,
    MIN_UNTIMED_USES = 48,
    MAX_UNTIMED_USES = 4096,
    UNTIMED_PER_LOST_USE = 400
};

/* One sample of the other method is enough if it is this long, as noise seldom is. */
enum { CONCLUSIVE_BYTES = MIB, CONCLUSIVE_TIME = MILLISECOND };

struct autotuner_trial autotuner_begin(struct autotuner *tuner)
{
    if (tuner->untimed_uses > 0) {
        tuner->untimed_uses--;
        return (struct autotuner_trial){tuner->special, 0};
    }
    return (struct autotuner_trial){tuner->special != (tuner->samples >= SAMPLES_PER_METHOD),
                                    clock_now()};
}

static void decide(struct autotuner *tuner, int percent)
{
    tuner->special = 100 * tuner->best_cost[true] <= percent * tuner->best_cost[false];
    int64_t kept = tuner->best_cost[tuner->special], other = tuner->best_cost[!tuner->special];
    int64_t untimed_uses = (other - kept) * SAMPLES_PER_METHOD * UNTIMED_PER_LOST_USE / kept;
    *tuner = (struct autotuner){
        tuner->special,
        .untimed_uses = (uint32_t)MIN(MAX(untimed_uses, MIN_UNTIMED_USES), MAX_UNTIMED_USES)};
}

void autotuner_end(struct autotuner *tuner, struct autotuner_trial trial, size_t bytes, int percent)
{
    /* Uses may overlap, and one that was begun in an earlier stage of the round is not counted. */
    bool expected = tuner->special != (tuner->samples >= SAMPLES_PER_METHOD);
    if (trial.start_time == 0 || tuner->untimed_uses > 0 || trial.special != expected)
        return;
    assert(bytes > 0);
    int64_t time = MIN(clock_now() - trial.start_time, SECOND);
    int64_t cost = time * MIB / (int64_t)bytes + 1;
    int64_t *best_cost = &tuner->best_cost[trial.special];
    *best_cost = *best_cost == 0 ? cost : MIN(*best_cost, cost);
    if (++tuner->samples == 2 * SAMPLES_PER_METHOD ||
        (trial.special != tuner->special && bytes >= CONCLUSIVE_BYTES && time >= CONCLUSIVE_TIME))
        decide(tuner, percent);
}
