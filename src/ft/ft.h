/* User-level failure mitigation, as the rest of Weft sees it. */
#pragma once

#include "objects/comm.h"

void ft_init(void);

/* For a communicator that Weft made for a window or a file and gives up after `error`. If that is
 * an interruption, other members may have had none and go on to use it, so it is revoked. */
void ft_abandon(struct comm *comm, int error);
