/* Delivering each frame exactly once over links that may break, for TCP and for fabrics:
 *   - the frames to a peer are numbered, over all its links;
 *   - they stay in send buffers until they are acknowledged;
 *   - the send buffers of a link that breaks go to another link, or wait for one;
 *   - a frame that comes again is dropped.
 * transport/failover/stall.h finds a link that is broken. What acknowledges a frame depends on the
 * network: see transport/tcp/tcp.h and transport/failover/guard.h. */
#pragma once

#include "transport/failover/receive_window.h"
#include "transport/failover/send_buffer.h"

/* One peer's, in both directions. */
struct delivery {
    uint64_t next_number;  /* for a frame to it */
    uint64_t acknowledged; /* it has said that all frames below this number have arrived */
    struct receive_window window;
    struct list retransmit_queue; /* send buffers that wait for a link, oldest first */
    struct list link; /* among the instance's `retransmitting`, while that queue is not empty */
};

void delivery_init(struct delivery *delivery);

/* These two move send buffers to the end of the retransmit queue, and all of that queue to the end
 * of `to`. They say whether the peer has joined or left `retransmitting`, which takes a hold. */
bool delivery_queue(struct delivery *delivery, struct list *buffers, struct list *retransmitting);
bool delivery_dequeue(struct delivery *delivery, struct list *to);

static inline void delivery_note_ack(struct delivery *delivery, uint64_t number)
{
    delivery->acknowledged = MAX(delivery->acknowledged, number);
}

static inline bool delivery_has_confirmed(const struct delivery *delivery,
                                          const struct send_buffer *buffer)
{
    return buffer->end_number <= delivery->acknowledged;
}
