/* Spawning. The root starts an mpiexec of its own, whose job connects back through a port. */
#pragma once

#include "core/comm.h"

/* In MPI_Init: connects to the processes that spawned this job, if any did. */
int parent_connect(struct comm *world);

/* In MPI_Finalize. */
int parent_forget(void);
