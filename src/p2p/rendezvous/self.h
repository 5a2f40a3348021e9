/* Messages from a process to itself, which are copied from type to type without frames. */
#pragma once

#include "p2p/rendezvous/transfer_table.h"

static inline bool peer_is_self(const struct weft_peer *peer)
{
    return peer->rails[0]->traits & WEFT_SAME_PROCESS;
}

/* Copies in segments of the endpoint's frame size. */
void self_copy(const struct weft_peer *peer, const struct datatype *from_type, const void *from,
               const struct datatype *to_type, void *to, int64_t size);

/* Finishes an inbound transfer together with the outbound one that it matched. */
void self_pull(struct transfer *inbound, uint64_t send_id);
