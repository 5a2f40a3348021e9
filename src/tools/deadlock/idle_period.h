/* An idle period is a time in which a rank stays in the same wait, or keeps testing without
 * success, while it sends no message, sends and handles no frame, and no task or generalized
 * request advances. */
#pragma once

#include "progress/long_wait.h"

extern struct idle_period {
    uint64_t serial;
    int64_t since;
    int64_t checks;       /* that have found it unbroken */
    bool may_use_threads; /* the program has asked for MPI_THREAD_SERIALIZED or more */
} idle_period;

void idle_period_restart(int64_t now);

/* Restarts the idle period if anything has happened since the last call, and says whether it goes
 * on. `test` is the test that has just failed, or NULL if the rank is in long waits. */
bool idle_period_goes_on(const struct long_wait *test, int64_t now);

/* The same, and counts a check. */
void idle_period_check(const struct long_wait *test, int64_t now);

/* Whether the process has used much more CPU time in this idle period than waiting takes. */
bool idle_period_is_computing(const struct long_wait *test);
