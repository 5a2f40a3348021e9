/* Communicators over some of a parent's processes, with every process of the parent taking part. */
#pragma once

#include "objects/comm.h"

/* MPI_Comm_split with wider colours. A negative one gives NULL. */
int comm_split(struct comm *parent, int64_t color, int key, struct comm **part);
