/* A launcher that runs as a child of this process, for the job that it spawns.
 *
 * A thread waits for it. If the job fails once it has been joined, that thread ends this job too. A
 * process that has finalized waits for its launchers as it exits; any other takes them with it. */
#pragma once

#include "base/compiler.h"

struct launch;

/* The first argument is the launcher's path. Its ranks are told the port in PARENT_VARIABLE. */
int launch_start(char *const *arguments, const char *port, struct launch **launch);

/* Becomes true when the launcher has ended. */
const _Atomic bool *launch_has_ended(const struct launch *launch);

/* Lets go of the launch, once its job has connected or has failed to. Gives an error if it failed
 * to because it has ended. */
int launch_settle(struct launch *launch, bool connected);
