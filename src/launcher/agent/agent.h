/* The agent: the daemon that starts and serves the ranks of one host. The front end also acts as
 * the agent of its own host. */
#pragma once

#include "launcher/common/channel.h"

/* Starts the child agents and this host's ranks. Signals other than SIGCHLD go to `signalled`. */
void agent_start(void (*signalled)(int number));

/* Handles a message for PARTY_AGENTS. False if it is malformed. */
bool agent_receive(const struct launcher_message *message);

/* Whether all ranks here and below have ended, and their output has been passed on. */
bool agent_done(void);

/* Leaves no process of the job behind. */
void agent_finish(void);

/* The main function on another host, which talks to its parent on its standard streams. */
int agent_main(void);
