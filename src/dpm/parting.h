/* Giving back what a process of another job takes.
 *
 * Two processes close their connection together, in the MPI_Comm_disconnect of the only
 * communicator that either has with the other. So both begin afresh if they meet again. Forgetting
 * the other's name is then up to each, which does so once no group refers to it. */
#pragma once

#include "objects/comm.h"

/* The collective part of MPI_Comm_disconnect. `midway` runs when all members have arrived, and
 * before any has left. */
int parting_run(struct comm *comm, void (*midway)(const struct comm *comm));

/* Waits while another thread closes the connection to the process. */
void parting_await(int process);

/* Forgets the processes that have disconnected or ended, and that nothing refers to. */
void parting_forget_unused(void);

void parting_init(void);
