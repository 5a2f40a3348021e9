/* The helper thread, which makes progress while the program computes. It starts with the first
 * hold (progress/progress.h), looks now and then whether the program still polls, and if not, takes
 * its place until it returns. */
#pragma once

#include "base/compiler.h"

extern THREAD_LOCAL bool on_progress_thread;

/* Allows the thread, if the parameters do. */
void progress_thread_start(void);

/* Call when starting an operation that computes, so that the thread rounds as the caller would. */
void progress_thread_note_float_mode(void);

/* From now on the thread polls now and then although nothing is held. */
void progress_thread_poll_when_idle(void);

/* Ends the thread. Lets go of the lock meanwhile. */
void progress_thread_stop(void);

bool progress_thread_is_running(void);
