/* A launcher that runs as a child of this process, for the job that it spawns.
 *
 * A thread waits for it. If the job fails while this process is connected to it, that thread ends
 * this job too. A process that has finalized waits for its launchers as it exits; any other takes
 * those with it that it is still connected to (bootstrap/spawn_protocol.h). */
#pragma once

#include "base/mac.h"

struct launch;

/* The first argument is the launcher's path. Its ranks are told the port in PARENT_VARIABLE. */
int launch_start(char *const *arguments, const char *port, struct launch **launch);

/* What the job will prove at the port. Random if the launcher has failed. */
const struct secret *launch_port_key(const struct launch *launch);

/* Becomes true when the launcher has ended. */
const _Atomic bool *launch_has_ended(const struct launch *launch);

/* One of these two lets go of the launch. This one if its job has joined. */
void launch_connect(struct launch *launch, uint64_t job);

/* Ends the new job. Gives the error back, or a better one if the launcher has ended by itself. */
int launch_abandon(struct launch *launch, int error);

/* From now on, a job for which `is_connected` says no and this one each fail alone. */
void launches_review(bool (*is_connected)(uint64_t job, const void *context), const void *context);
