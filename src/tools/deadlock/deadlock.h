/* The deadlock detector's entry. For a rank that waits, it publishes the wait reason on the status
 * page, compares the rank's collectives with its peers', and takes part in the search for deadlocks
 * (tools/deadlock/wave.h). All of that happens just before the rank sleeps, a few times for each
 * wait, or between failing tests. */
#pragma once

void deadlock_init(void);

/* For MPI_Init, and for each session. */
void deadlock_note_thread_level(int thread_level);

/* All ranks have reached MPI_Finalize. Raises the collective mismatches that have not been reported
 * yet. */
void deadlock_finalize(void);
