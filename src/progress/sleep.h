/* The last stage of waiting. Of the threads that sleep, one watches the transports' descriptors.
 * The others are woken by whichever thread leaves the lane after their condition came true. */
#pragma once

#include "progress/progress.h"

extern struct sleep_state {
    _Atomic int spinners; /* the program's threads that are polling in a long wait */
    _Atomic int sleepers; /* the program's threads that sleep */
    uint64_t visits;      /* rises when one of them leaves the lane while a thread sleeps */
} sleep_state;

/* Returns when the condition holds or the transports have had news. */
void sleep_for_news(progress_condition *condition, void *argument);

/* Wakes the threads that have reason to. Says whether any are asleep. */
bool sleepers_review(void);

int sleep_start(void);
void sleep_stop(void);
