/* The last check that ranks agreed on their collectives, for mistakes that made no call fail and no
 * rank wait. A rank sums a hash of each collective message that it sends to a peer, and of each
 * that it receives. In MPI_Finalize it sends the first sum to that peer, which compares it with its
 * second. So this opens no connection, and nobody waits for it. */
#pragma once

#include "base/compiler.h"

/* A bijection in which every bit affects every other. */
static inline uint64_t digest_mix(uint64_t value)
{
    value = (value ^ value >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
    return value ^ value >> 32;
}

/* Installs the frame's handler. */
void digests_start(void);

/* Before the first of the next two. */
int digests_reserve(void);

/* `process` may be of another job, which is left out. */
void digest_add_sent(int process, uint64_t hash);
void digest_add_received(int process, uint64_t hash);

/* A collective has failed here, so the sums may differ for a reason that the program knows. */
void digests_waive(void);

/* After MPI_Finalize's barrier: the error for the first peer whose sum differs, or 0. */
int digests_compare(void);
