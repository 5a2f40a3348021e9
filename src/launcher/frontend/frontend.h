/* The root of the tree, which sees the whole job: it holds the barrier, passes on signals, judges
 * how ranks end, and decides the exit status. */
#pragma once

#include "launcher/tree/link.h"

/* Runs `job` to its end, and returns the exit status. A time limit of 0 is none. */
int launcher_run(int time_limit_seconds);

/* Takes a message for PARTY_LAUNCHER. False if it makes no sense. */
bool launcher_receive(const struct message *message);

/* The rank has died, and no barrier waits for it any more. */
void launcher_excuse(int rank);

/* The job's output cannot be written, for this errno. */
void launcher_output_failed(int cause);
