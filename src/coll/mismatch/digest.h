/* The last check for mismatched collectives, which finds those that made no call fail and no
 * rank wait. A rank sums a hash of each collective message that it sends to a peer, and of each
 * that it receives. When it has finished with MPI, in MPI_Finalize or with its last session, it
 * sends the sums to that peer, which compares them with its own. Neither waits for the other. */
#pragma once

#include "objects/comm.h"

/* A bijection in which every bit affects every other. */
static inline uint64_t digest_mix(uint64_t value)
{
    value = (value ^ value >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
    return value ^ value >> 32;
}

/* Registers the active message that carries the sums. */
void digests_init(void);

/* Once, before the communicator's first collective. */
int digests_add_comm(const struct comm *comm);

/* `process` may be of another job, which is left out. */
void digest_add_sent(int process, uint64_t hash);
void digest_add_received(int process, uint64_t hash);

/* Turns the comparison off. A collective has failed here, so the sums may differ for a reason
 * that the program already knows. */
void digests_disable(void);
bool digests_are_disabled(void);

/* Polls for the sums that have arrived. */
void digests_poll(void);

/* After MPI_Finalize's barrier: the error for the first peer whose sum differs, or 0. */
int digests_compare(void);
