/* What ties this process to those of other jobs: the communicators that hold them.
 *
 * When two groups meet, each process gets a partner in the other, and makes contact at once. So it
 * sees the other job die even if it never sends a message there. MPI_Finalize waits for partners
 * that still have a communicator with this process, and then for its own job, which makes it
 * collective over both without a connection for each pair. */
#pragma once

#include "objects/comm.h"
#include "p2p/active_message.h"

/* These two kinds of frame have a struct tie_header. */
struct tie_header {
    uint32_t sequence;
    uint32_t news;
};

/* Does nothing without a working connection to the process. */
void tie_send(int process, uint8_t kind, uint32_t news);

/* While a process of another job is held, it keeps its number and its connection. */
void tie_hold(int process);
void tie_release(int process);

/* The same for all such members. */
void ties_hold(const struct group *group);
void ties_release(const struct group *group);

/* For a process that is being introduced, perhaps not for the first time. */
void tie_renew(int process);

/* For a new intercommunicator between jobs. */
void ties_find_partners(const struct comm *inter);

/* In MPI_Finalize. */
void ties_finalize(void);

void ties_init(void);
void ties_stop(void);
