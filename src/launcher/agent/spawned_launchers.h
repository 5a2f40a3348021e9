/* The front ends of the jobs that this host's ranks have spawned (frontend/spawned_job.h). They
 * write to those ranks' streams and may outlive them, so the agent waits for them. Each holds a
 * connection to the agent. */
#pragma once

#include "base/compiler.h"

/* Takes a nonblocking socket that listens as SOCKET_SPAWNED. */
void spawned_launchers_listen(int descriptor);

bool spawned_launchers_are_running(void);
void spawned_launchers_signal(int number);
