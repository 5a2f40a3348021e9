/* One side's share in moving a range of a message whose buffer is on a device, piece by piece.
 *
 * Each piece is a transfer of its own (p2p/rendezvous/transfer_table.h), so the peer and the
 * transports treat it as any other. A sender first fills a staging block, and a receiver afterwards
 * drains one. The device works on some pieces while others travel. */
#pragma once

#include "p2p/rendezvous/transfer_table.h"

/* From best to worst. A pipeline that cannot take its route takes the next. */
enum device_route {
    ROUTE_BUFFER,       /* the peer copies to or from the buffer itself, in one piece */
    ROUTE_DEVICE_BLOCK, /* it copies to or from staging blocks on the device */
    ROUTE_FRAMES,       /* frames go to or from pinned staging blocks */
};

/* Accounts for the range on this side, and has the peer's transfer `remote_id` do so. */
void device_pipeline_start(struct transfer *transfer, uint64_t remote_id, enum device_route route,
                           int64_t offset, int64_t size);

/* The piece's transfer has finished. */
void device_piece_moved(struct device_piece *piece, int error);

/* Before that: the peer could not map the piece, and has moved none of it. */
void device_piece_set_refused(struct device_piece *piece);
