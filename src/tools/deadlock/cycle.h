/* Cycles in the graph of who waits for whom. */
#pragma once

#include "tools/deadlock/stall.h"

/* Takes accounts by rising rank. Gives the length of a cycle, and its accounts' places in an array
 * to be freed, each waiting for the next; or 0 and NULL if none is known, or memory has run out. */
int cycle_find(const struct account *accounts, int count, int **places);
