/* What the program can ask of a communicator, and set on it, with no communication. */
#pragma once

#include "objects/comm.h"
#include "objects/info.h"

/* Takes the hints that `info`, which may be NULL, has for a communicator. */
void comm_take_hints(struct comm *comm, const struct info *info);

/* MPI_Comm_free. `last_use`, if there is one, runs after the delete callbacks. */
int comm_free(struct comm **comm, int (*last_use)(struct comm *comm));
