/* MPI_Comm_free, and the part of it that MPI_Comm_disconnect shares. */
#pragma once

#include "objects/comm.h"

/* `last_use`, if there is one, runs after the delete callbacks. */
int comm_free(struct comm **comm, int (*last_use)(struct comm *comm));
