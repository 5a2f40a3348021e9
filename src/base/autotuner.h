/* A choice between two ways of doing one thing, made by timing both now and then. Which is faster
 * depends on the machine, and in a virtual one changes as its CPUs are moved about.
 *
 * A round times the way in use a few times, then the other, keeps the better, and rests: the
 * longer, the more the trial cost. The least of the samples counts, as disturbances only ever add
 * time. */
#pragma once

#include "base/compiler.h"

/* Starts zeroed, with the usual way. */
struct autotuner {
    bool special;     /* the way in use */
    uint32_t rest;    /* uses left before the next round */
    uint32_t samples; /* taken in this round */
    int64_t least[2]; /* nanoseconds per MiB, of the usual way and of the special one */
};

struct autotuner_trial {
    bool special;
    int64_t began; /* 0 if this use is not timed */
};

struct autotuner_trial autotuner_begin(struct autotuner *choice);

/* The special way is kept only if it takes at most `percent` of the usual way's time. */
void autotuner_end(struct autotuner *choice, struct autotuner_trial use, size_t bytes, int percent);
