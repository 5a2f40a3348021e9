/* Giving up a peer. The public half of this is in p2p/wire.h. */
#pragma once

#include "p2p/wire.h"

void failure_from_transport(struct weft_peer *peer, const char *reason);

/* The error of the process with this number, if it has failed. */
static inline int process_error(int process)
{
    const struct weft_peer *peer = processes.peers[process];
    return peer ? peer->error : 0;
}
