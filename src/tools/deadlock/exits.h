/* The ranks that have exited or failed, as far as this rank knows. The native launcher reports them
 * to all in one order. Under an external launcher, the ranks find out for themselves
 * (tools/deadlock/exit_detection.h). */
#pragma once

#include "base/compiler.h"

/* A transport cannot tell an exit on another host from a failure of the network. */
enum exit_kind { EXIT_NONE, EXIT_CERTAIN, EXIT_PRESUMED };

extern uint32_t exit_count;
extern uint64_t exit_digest; /* equal in ranks that know of the same exits */
extern bool has_presumed_exits;

/* Does nothing if the exit is known. A certain one restarts the idle period. */
void exits_add(int rank, enum exit_kind kind);

/* An exit_kind for each rank, up to the last that has exited. `size` is at least 1. */
const uint8_t *exits_by_rank(size_t *size);

bool rank_has_exited(int rank);
bool rank_has_certainly_exited(int rank);

/* For an idle rank: asks the launcher to report the next exits, when there are any. */
void exits_ask(void);

/* Asks at once if the latest notice was full. */
void exits_catch_up(void);

/* Takes the list of a NOTICE_EXITS, which begins at position `first`. Restarts the idle period. */
void exits_handle_notice(uint32_t first, const void *ranks, size_t size);
