/* Spawning. The root starts an mpiexec of its own, whose job connects back through a port. */
#pragma once

#include "objects/comm.h"

/* In MPI_Init: connects to the processes that spawned this job, if any did. */
int parent_connect(struct comm *world);

/* Called for every communicator as it is destroyed. */
void parent_comm_destroyed(const struct comm *comm);

/* In MPI_Finalize: waits for the jobs that are still connected, and frees the parents'
 * communicator. */
int parent_finalize(void);
