/* Watches a rank that waits: shows what it waits for, compares its collectives with its peers', and
 * takes part in the search for deadlocks (watch/sweep.h). All of that happens on the way to sleep,
 * a few times for each wait, or between failing tests. */
#pragma once

/* After each engine_acquire. */
void watch_start(int thread_level);

/* All ranks have reached MPI_Finalize. Raises the disagreements on collectives that are still
 * untold. */
void watch_finalize(void);
