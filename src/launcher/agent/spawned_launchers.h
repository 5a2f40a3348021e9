/* The launchers of the jobs that this host's ranks have spawned (spawned.h). They may outlive those
 * ranks, whose streams they write to, so the agent waits for them. Each holds a connection to it.
 */
#pragma once

#include "base/compiler.h"

/* Takes a nonblocking socket that listens as SOCKET_OFFSPRING. */
void offspring_listen(int descriptor);

bool offspring_are_running(void);
void offspring_signal(int number);
