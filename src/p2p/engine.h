/* Starting and stopping everything from the transports up to matching. */
#pragma once

#include <stdbool.h>

/* Loads the parameters, finds the launcher, opens the transports and publishes this process. Only
 * the first call does all that: the engine then lives until the process exits, since a session may
 * begin at any time. `thread_level` is a WEFT_THREAD_ constant. Each call is one use.
 * `with_job` is for boot_publish. */
int engine_acquire(int thread_level, bool with_job);

/* Begins to end a use. If it is the last, the program will receive no more, so the senders of
 * messages that nobody has asked for are let go. */
void engine_wind_down(void);

/* Waits until all that this process has sent will arrive without its help, freed sends included. */
void engine_drain(void);

/* Makes progress until every rank of the job has called this. */
int engine_barrier(void);

/* Ends one use. After the last, the helper thread is gone and the process may exit. */
void engine_release(void);

/* Other launchers do not tell who has exited. Under those, ranks that use only sessions wait for
 * each other when they exit, and answer until then, so that a deadlock can be found. */
bool engine_will_meet_at_exit(void);
