/* Receives into a device buffer, or from one, whose data is in this process already. */
#pragma once

#include "p2p/rendezvous/transfer_table.h"

/* Takes a copy of `request->status.bytes` of the host's data, and later completes the request with
 * `error`, or else with that of the device. */
COLD void device_receive_bytes(struct request *request, const struct weft_peer *peer,
                               const void *data, int error);

/* As self_pull, if either buffer is on a device. */
COLD void device_self_pull(struct transfer *inbound, struct transfer *outbound);
