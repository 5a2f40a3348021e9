/* The last stage of waiting. Of the waiters, one is the poller, and blocks in poll() on the
 * transports' descriptors. The others are woken by whichever thread releases the global lock after
 * their condition came true. */
#pragma once

#include "progress/progress.h"

extern struct sleep_state {
    _Atomic int spinners; /* the program's threads that are polling in a long wait */
    _Atomic int waiters;  /* the program's threads that sleep */
    uint64_t unlocks;     /* rises when one of them unlocks while a thread sleeps */
} sleep_state;

/* Returns when the condition holds or the transports have had an event. */
void sleep_until_event(progress_condition *condition, void *argument);

/* Wakes the waiters whose condition holds, and one to be the poller if there is none. Says whether
 * there are waiters. */
bool waiters_wake_ready(void);

int sleep_start(void);
void sleep_stop(void);
