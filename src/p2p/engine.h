/* Starting and stopping the transports and point-to-point messaging. MPI_Init and each session are
 * one use of them. The caller holds the global lock. */
#pragma once

#include <stdbool.h>

/* Begins a use. The first call opens the transports and publishes this process's address, so the
 * bootstrap must have started and the parameters be loaded. The transports stay open until the
 * process exits, since a session may begin at any time. `thread_level` is a WEFT_THREAD_ constant.
 * After a call `with_job`, job_join_wait must follow. */
int engine_acquire(int thread_level, bool with_job);

/* Begins to end a use. If it is the last, the program will receive no more, so the senders of
 * unexpected messages are told that they are refused. */
void engine_stop_receiving(void);

/* Waits until all that this process has sent will arrive without its help, freed sends included. */
void engine_drain(void);

/* job_barrier, after which no rank of this job needs an answer to what was drained. */
int engine_barrier(void);

/* Ends one use. After the last, the progress thread is gone and the process may exit. */
void engine_release(void);

/* External launchers carry no out-of-band messages, so the deadlock detector sends frames. The
 * progress thread of a rank that uses only sessions handles them until the process exits. */
bool engine_answers_until_exit(void);

/* Runs when such a rank exits. What it sends is not waited for. */
extern void (*engine_notify_exit)(void);
