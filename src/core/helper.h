/* The helper thread, which makes progress while the program computes. It starts with the first
 * hold (core/progress.h), looks now and then whether the program still polls, and if not, takes
 * its place until it returns. */
#pragma once

#include "base/compiler.h"

extern THREAD_LOCAL bool on_helper_thread;

/* Allows the thread, if the parameters do. */
void helper_start(void);

/* Call when starting an operation that computes, so that the thread rounds as the caller would. */
void helper_note_float_mode(void);

/* From now on the thread polls now and then although nothing is held. */
void helper_keep_watch(void);

/* Ends the thread. Lets go of the lock meanwhile. */
void helper_stop(void);

bool helper_is_running(void);
