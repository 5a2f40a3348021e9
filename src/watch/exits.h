/* The ranks that have exited or been lost, as far as this rank has heard. Only Weft's own launcher
 * tells, and in one order, so ranks with the same count know of the same exits. */
#pragma once

#include "base/compiler.h"

extern uint32_t exit_count;

bool rank_has_exited(int rank);

/* For a stalled rank: has the launcher tell of the next exits, when there are any. */
void exits_ask(void);

/* Asks at once if the latest notice was full. */
void exits_catch_up(void);

/* Takes the list of a NOTICE_EXITS, which begins at place `first`. Restarts the stall. */
void exits_take(uint32_t first, const void *ranks, size_t size);
