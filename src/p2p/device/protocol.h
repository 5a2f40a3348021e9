/* The rendezvous of a message that has a device buffer on either side. A send from a device always
 * begins with an RTS, so it keeps its place in the order while the device works.
 *
 * Usually each side stages its data on the host, and the peer does not notice: the receiver sends a
 * CTS for each piece, and the sender answers with DATA (p2p/device/pipeline.h).
 *
 * Between two device buffers on one host, one side exports ranges of device memory, and the other
 * maps and copies them:
 *   - a DEVICE_CTS asks the sender to be the exporter; otherwise the receiver is;
 *   - the exporter sends a DEVICE_RANGE for each piece, and the other side answers with its FIN;
 *   - after a DEVICE_REFUSED, or a DEVICE_RANGE without a handle, the receiver asks for frames.
 * A sender whose device fails sends DEVICE_FAILED, with the cause, in place of data. */
#pragma once

#include "accelerator/ipc.h"
#include "p2p/protocol.h"
#include "p2p/rendezvous/transfer_table.h"

/* Its data is a struct ipc_range. */
struct device_range_header {
    uint64_t id;       /* of the transfer that is to copy */
    uint64_t piece_id; /* of the exporter's */
    int64_t offset, size;
    uint64_t is_from_sender;
};

/* For the RTS of a device buffer: 0, or what its receiver needs to choose the exporter. That looks
 * like an address on a device. */
uint64_t device_rts_address(const struct transfer *transfer);

/* As rendezvous_pull, into a device buffer that has room for data. */
void device_pull(struct transfer *transfer, uint64_t send_id, uint64_t rts_address);

void device_protocol_start(void);

/* The rest is for this folder. */

int device_send_range(struct weft_peer *peer, struct device_range_header *header,
                      const struct ipc_range *range);

/* Tells the peer that this side has done with `size` bytes of its transfer `id`. */
void device_send_fin(const struct transfer *transfer, uint64_t id, int64_t size, int error);

/* After a refusal, messages with the peer are staged for a time that doubles with each one. */
void device_pause_ipc(struct weft_peer *peer);

void device_count_staged(const struct weft_peer *peer, int64_t size);

static inline void device_fail_peer_if(struct weft_peer *peer, int error)
{
    if (error)
        peer_fail(peer, error);
}
