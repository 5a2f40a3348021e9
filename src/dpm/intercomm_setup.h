/* Building an intercommunicator from two groups whose leaders have a channel to each other. If more
 * than one job takes part, the groups also exchange their addresses. */
#pragma once

#include "objects/comm.h"

/* The first member of a struct for one kind of channel: a socket, or MPI messages. */
struct leader_channel {
    /* Sends one block to the other leader, and receives one of exactly `in_size` bytes. */
    int (*sendrecv)(struct leader_channel *channel, const void *out, size_t out_size, void *in,
                    size_t in_size);
    uint64_t check; /* the other leader's must be the same */
};

/* Collective over both groups. Only the leader needs a channel; if it has none, it passes the
 * error, which its whole group then returns. The result has the local group's error handler. */
int intercomm_setup(struct comm *local, int leader, struct leader_channel *channel,
                    int leader_error, struct comm **inter);

/* For a leader whose group cannot call intercomm_setup. If the cause is a process failure or a
 * revocation, the other leader is told. Returns the error. */
int intercomm_setup_cancel(struct leader_channel *channel, int error);
