/* Chooses between two methods of doing one thing, the default and a special one, by timing both now
 * and then. Which is faster depends on the machine, and in a virtual one changes as its CPUs are
 * moved about.
 *
 * A round times the method in use a few times, then the other, and keeps the faster. The more the
 * round cost, the more uses then go untimed. The minimum of the samples counts, as noise only ever
 * adds time. */
#pragma once

#include "base/compiler.h"

/* Starts zeroed, with the default method. */
struct autotuner {
    bool special;          /* the method in use */
    uint32_t untimed_uses; /* uses left before the next round */
    uint32_t samples;      /* taken in this round */
    int64_t best_cost[2];  /* nanoseconds per MiB, of the default method and of the special one */
};

struct autotuner_trial {
    bool special;
    int64_t start_time; /* 0 if this use is not timed */
};

struct autotuner_trial autotuner_begin(struct autotuner *tuner);

/* The special method is kept only if it takes at most `percent` of the default one's time. */
void autotuner_end(struct autotuner *tuner, struct autotuner_trial trial, size_t bytes,
                   int percent);
