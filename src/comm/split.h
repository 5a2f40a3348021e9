/* MPI_Comm_split, on which the other constructors that involve a whole parent are built. */
#pragma once

#include "objects/comm.h"

/* MPI_Comm_split with wider colours. A negative one gives NULL. */
int comm_split(struct comm *parent, int64_t color, int key, struct comm **part);
