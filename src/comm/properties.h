/* What the program can ask of a communicator, and set on it, with no communication. */
#pragma once

#include "core/comm.h"
#include "core/info.h"

/* Takes the hints that `info`, which may be NULL, has for a communicator. */
void comm_take_hints(struct comm *comm, const struct info *info);
