/* Finds a cycle in the wait-for graph. */
#pragma once

#include "tools/deadlock/wait_record.h"

/* Takes wait records by rising rank. Returns the length of a cycle, and the indices of its records
 * in an array to be freed, each waiting for the next; or 0 and NULL if none is known, or memory has
 * run out. */
int wait_for_cycle_find(const struct wait_record *records, int count, int **indices);
