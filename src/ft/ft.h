/* User-level failure mitigation, as the rest of Weft sees it. */
#pragma once

#include "objects/comm.h"

void ft_init(void);

/* For a communicator that Weft made for a window or a file and gives up after `error`. If that is a
 * process failure or a revocation, other members may have succeeded and go on to use it, so it is
 * closed, and a revocation is passed on. */
void ft_abandon(struct comm *comm, int error);
