/* The launcher of a spawned job. It ends the job with the process that spawned it unless they have
 * disconnected (bootstrap/spawn_protocol.h), and answers to that process's agent (offspring.h). */
#pragma once

/* Does nothing in any other launcher. Call it before any child starts. */
void spawned_start(void);
