/* Local queries and settings of a communicator: size, rank, groups, name and hints. */
#pragma once

#include "objects/comm.h"
#include "objects/info.h"

/* Sets the hints that `info` gives for a communicator. `info` may be NULL. */
void comm_apply_hints(struct comm *comm, const struct info *info);
