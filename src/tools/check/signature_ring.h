/* Compares block signatures in a collective in which all members must give the same.
 *
 * A member sends its signature to the next rank only when it differs from its last on that
 * communicator. That is enough: if all agreed before and now do not, some member that has changed
 * is followed by one that differs from it. So a loop around one collective sends nothing. */
#pragma once

#include "tools/check/block_signature.h"

void signature_ring_init(void);

/* `number` counts the collectives of the intracommunicator. */
void signature_ring_compare(const struct comm *comm, uint32_t number,
                            struct block_signature signature);
