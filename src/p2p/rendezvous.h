/* Moving the data of an announced message once its receiver wants it (see p2p/protocol.h). */
#pragma once

#include "p2p/transfer.h"

/* Has the data of the sender's transfer brought to this inbound one, which may finish at once. If
 * that cannot be asked for, the peer counts as failed. */
void rendezvous_pull(struct transfer *transfer, uint64_t send_id, uint64_t send_address);

/* Asks the sender for a range: by frames, or with an `address` by put. */
int rendezvous_clear(struct transfer *transfer, uint64_t send_id, int64_t offset, int64_t size,
                     uint64_t address);

/* Where the transfer's data is, if the peer could get or put it; 0 if not. */
uint64_t rendezvous_address(const struct transfer *transfer);

void rendezvous_start(void);
