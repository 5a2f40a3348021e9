/* Closing the connection to a remote process, and freeing its number.
 *
 * Two processes close their connection together, in the MPI_Comm_disconnect of the only
 * communicator that either has with the other. So both start from a clean state if they connect
 * again. Each then forgets the other's name by itself, once no group refers to it. */
#pragma once

#include "objects/comm.h"

/* The collective part of MPI_Comm_disconnect. `midway` runs when all members have arrived, and
 * before any has left. */
int disconnect_run(struct comm *comm, void (*midway)(const struct comm *comm));

/* Waits while another thread closes the connection to the process. */
void disconnect_wait(int process);

/* Forgets the processes that have disconnected or ended, and that nothing refers to. */
void disconnect_forget_unused(void);

void disconnect_init(void);
