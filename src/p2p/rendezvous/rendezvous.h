/* The rendezvous protocol: moving a message's data after its RTS has matched (see
 * p2p/protocol.h). */
#pragma once

#include "p2p/rendezvous/transfer_table.h"

/* Fetches the data of the sender's transfer into this inbound one, which may finish at once. If the
 * request for it cannot be sent, the peer counts as failed. */
void rendezvous_pull(struct transfer *transfer, uint64_t send_id, uint64_t send_address);

/* Asks the sender for a range: by frames, or with an `address` by put. */
int rendezvous_send_cts(struct transfer *transfer, uint64_t send_id, int64_t offset, int64_t size,
                        uint64_t address);

/* Where the transfer's data is, if the peer could get or put it; 0 if not. */
uint64_t rendezvous_address(const struct transfer *transfer);

void rendezvous_start(void);
