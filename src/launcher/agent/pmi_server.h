/* Version 1 of the PMI wire protocol, on the socket that a rank's PMI_FD names. It is for programs
 * that keep an MPI of MPICH's family, which then run as one job on that MPI. */
#pragma once

#include "launcher/agent/ranks.h"

/* Returns the rank's end of the socket. -1, with errno set, on failure. */
int pmi_server_open(struct local_rank *rank);

/* Answers all that has arrived by now. */
void pmi_server_drain(struct local_rank *rank);

void pmi_server_pass_barrier(struct local_rank *rank);
