/* The front end: the mpiexec that the user started, and the root of the tree of agents. It forwards
 * signals, decides which exits of ranks are failures, and chooses the exit status. */
#pragma once

#include "launcher/common/channel.h"

/* Runs `job` to its end, and returns the exit status. A time limit of 0 is none. */
int frontend_run(int time_limit_seconds);

/* Takes a message for PARTY_FRONTEND. False if it makes no sense. */
bool frontend_receive(const struct launcher_message *message);

/* The job's output cannot be written, for this errno. */
void frontend_output_failed(int cause);
