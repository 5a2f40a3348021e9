/* Sends block signatures between two members of a collective, as nonblocking messages for which
 * nobody waits. Those with one tag are compared in order. If a message fails, only its comparison
 * is lost. */
#pragma once

#include "tools/check/block_signature.h"

/* `rank` may be WEFT_PROC_NULL. */
void signature_exchange_send(struct comm *comm, int rank, int tag,
                             struct block_signature signature);
void signature_exchange_expect(struct comm *comm, int rank, int tag,
                               struct block_signature signature);

/* Cancels the receives of signatures that never came. */
void signature_exchange_stop(void);
