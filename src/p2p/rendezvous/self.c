#include "p2p/rendezvous/self.h"

#include "p2p/device/local.h"

NOINLINE void self_copy(const struct weft_peer *peer, const struct datatype *from_type,
                        const void *from, const struct datatype *to_type, void *to, int64_t size)
{
    int64_t segment = (int64_t)peer->rails[0]->frame_limit;
    for (int64_t offset = 0; offset < size; offset += segment)
        datatype_copy(from_type, from, to_type, to, offset, MIN(segment, size - offset));
}

void self_pull(struct transfer *inbound, uint64_t send_id)
{
    struct transfer *outbound = transfer_find(inbound->peer, send_id, true);
    if (UNLIKELY(is_on_device(inbound->buffer) || is_on_device(outbound->buffer)) &&
        inbound->capacity > 0) {
        device_self_pull(inbound, outbound);
        return;
    }
    self_copy(inbound->peer, outbound->type, outbound->buffer, inbound->type, inbound->buffer,
              inbound->capacity);
    progress_held()->steps++;
    transfer_finish(outbound);
    transfer_finish(inbound);
}
