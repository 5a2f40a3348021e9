/* Making an intercommunicator from two groups whose leaders have a line to each other. Where more
 * than one job takes part, this also makes the processes known to each other. */
#pragma once

#include "objects/comm.h"

/* Usually the first member of a larger record. */
struct leader_line {
    /* Sends one block to the other leader, and receives one of exactly `in_size` bytes. */
    int (*swap)(struct leader_line *line, const void *out, size_t out_size, void *in,
                size_t in_size);
    uint64_t check; /* the other leader's must be the same */
};

/* Collective over both groups. Only the leader needs a line; or it brings the error that left it
 * without one, which then is its whole group's. The result has the local group's error handler. */
int comm_bridge(struct comm *local, int leader, struct leader_line *line, int leader_error,
                struct comm **inter);

/* For a leader whose group cannot come to comm_bridge. If that is for an interruption, the other
 * leader is told. Returns the error. */
int bridge_call_off(struct leader_line *line, int error);
