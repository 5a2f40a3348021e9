/* Handlers for the signals that kill a faulty program. They report its stack, and then let the
 * signal do what it would have done. */
#pragma once

/* Once, in the thread that starts MPI. Leaves alone the signals that the program handles. */
void crash_signals_install(void);
