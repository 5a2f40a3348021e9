/* Starting and stopping everything from the transports up to matching. */
#pragma once

#include <stdbool.h>

/* Loads the parameters, finds the launcher, opens the transports and publishes this process. Only
 * the first call does all that: the engine then lives until the process exits, since a session may
 * begin at any time. `thread_level` is a WEFT_THREAD_ constant. Each call is one use.
 * After a call `with_job`, engine_join_job must follow. */
int engine_acquire(int thread_level, bool with_job);

/* Waits until every rank of the job has called this. A long wait is one like any other, so that a
 * deadlock with a rank that uses only sessions is found. */
int engine_join_job(void);

/* Begins to end a use. If it is the last, the program will receive no more, so the senders of
 * messages that nobody has asked for are let go. */
void engine_wind_down(void);

/* Waits until all that this process has sent will arrive without its help, freed sends included. */
void engine_drain(void);

/* Makes progress until every rank of the job has called this. */
int engine_barrier(void);

/* Ends one use. After the last, the helper thread is gone and the process may exit. */
void engine_release(void);

/* Other launchers carry no letters about deadlocks, so those go as frames. The helper thread of a
 * rank that uses only sessions takes them until the process exits. */
bool engine_answers_until_exit(void);

/* Runs when such a rank exits. What it sends is not waited for. */
extern void (*engine_say_farewell)(void);
