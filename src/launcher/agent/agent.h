/* The process that serves one host. The launcher is one too, besides what launcher.h describes. */
#pragma once

#include "base/compiler.h"

/* Starts the agents below and this host's ranks. Signals other than SIGCHLD go to `signalled`. */
void agent_start(void (*signalled)(int number));

/* Whether all ranks here and below have ended, and their output has been passed on. */
bool agent_done(void);

/* Leaves no process of the job behind. */
void agent_finish(void);

/* The main function on another host, which talks to the agent above on its standard streams. */
int agent_main(void);
