/* The front end of a spawned job. It ends the job when the process that spawned it ends, unless
 * they have disconnected (bootstrap/spawn_protocol.h). It also registers with that process's agent
 * (agent/spawned_launchers.h). */
#pragma once

/* Does nothing unless the job is spawned. Call it before any child starts. */
void spawned_job_start(void);
