/* Which remote processes this one is connected to, in the sense of the standard: those that its
 * communicators contain.
 *
 * When two groups connect, each process is paired with at least one of the other group, and
 * contacts it at once. So it sees the other job die even if it never sends a message there.
 * MPI_Finalize waits for the paired processes that still have a communicator with this one, and
 * then for its own job. That makes it collective over both jobs without connecting every process to
 * every other. */
#pragma once

#include "objects/comm.h"
#include "p2p/am/active_message.h"

/* The header of the active messages of this file and of dpm/disconnect_protocol.c. */
struct dpm_header {
    uint32_t sequence;
    uint32_t type;
};

/* Does nothing without a working connection to the process. */
void dpm_send(int process, uint8_t kind, uint32_t type);

/* While a remote process is retained, it keeps its number and its connection. */
void connected_retain(int process);
void connected_release(int process);

/* The same for all remote members of a group. */
void connected_retain_group(const struct group *group);
void connected_release_group(const struct group *group);

/* For a process whose address has just arrived, perhaps not for the first time. */
void connected_reset(int process);

/* For a new intercommunicator between jobs. */
void connected_pair_up(const struct comm *inter);

/* In MPI_Finalize. */
void connected_finalize(void);

void connected_init(void);
void connected_stop(void);
