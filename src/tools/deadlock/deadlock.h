/* Watches a rank that waits: shows what it waits for, compares its collectives with its peers', and
 * takes part in the search for deadlocks (tools/deadlock/sweep.h). All of that happens on the way
 * to sleep, a few times for each wait, or between failing tests. */
#pragma once

void deadlock_init(void);

/* For MPI_Init, and for each session. */
void deadlock_note_thread_level(int thread_level);

/* All ranks have reached MPI_Finalize. Raises the disagreements on collectives that are still
 * untold. */
void deadlock_finalize(void);
