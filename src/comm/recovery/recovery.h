/* User-level failure mitigation, as the rest of Weft sees it. */
#pragma once

#include "core/comm.h"

/* Call once a communicator is ready, which may be after others have begun to use it. */
int recovery_adopt(struct comm *comm);

/* Call when a communicator is about to be destroyed. Never waits for a peer. */
void recovery_forget(struct comm *comm);

/* For a communicator that Weft made for a window or a file and gives up after `error`. If that is
 * an interruption, other members may have had none and go on to use it, so it is revoked. */
void recovery_abandon(struct comm *comm, int error);
