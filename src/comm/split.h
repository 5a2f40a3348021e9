/* MPI_Comm_split, on which the other constructors that involve a whole parent are built. */
#pragma once

#include "objects/comm.h"

/* MPI_Comm_split with wider colours. A negative one gives NULL. */
int comm_split(struct comm *parent, int64_t color, int key, struct comm **part);

/* A split in which each process knows its new group already, or NULL if it joins none. It
 * exchanges no table. For a parent whose children vote (comm/context_vote.h). */
int comm_split_into(struct comm *parent, struct group *group, struct comm **part);

/* A split that keeps the first `count` ranks of an intracommunicator. */
int comm_split_first(struct comm *parent, int count, struct comm **part);
