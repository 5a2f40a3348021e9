/* The frames of point-to-point messaging. All peers are little-endian.
 *
 * A message that fits one frame, and the sender's credit, is EAGER. Any other is ANNOUNCEd. If it
 * is short enough to be eager its data FOLLOWs at once. If not, the receiver waits for a match and
 * then settles each byte range in one of three ways:
 *   - it says CLEAR, and the sender answers with DATA frames;
 *   - it says CLEAR with an address, and the sender puts the data there and says WRITTEN;
 *   - it gets the data itself, or does not want it, and says TAKEN.
 * A receiver that will never match the message says REFUSED instead; see p2p/cancel.c.
 * On rails that need registration there is a fourth way; see p2p/rdma_pipeline.h.
 * Each side is done when it has accounted for every byte, in whatever order. */
#pragma once

#include "objects/comm.h"
#include "p2p/active_message.h"
#include "p2p/context.h"

enum { CHANNEL_BITS = 2 };
_Static_assert(CHANNELS <= 1 << CHANNEL_BITS, "an envelope has no room for the channel");

struct envelope {
    uint32_t sequence;
    uint32_t slot_and_channel, generation; /* of the receiver's context */
    int32_t source, tag;
};

enum announce_flag {
    DATA_FOLLOWS = 1 << 0,
    MAY_FETCH = 1 << 1, /* it lacked only credit, so the receiver may take it before it matches */
};

struct announcement {
    struct envelope envelope;
    uint32_t flags;
    int64_t size;
    uint64_t send_id; /* 0 if the sender waits for no answer */
    uint64_t address; /* of the data, if it is contiguous and the rail has remote access */
};

struct clearance {
    uint64_t send_id, receive_id;
    int64_t offset, size;
    uint64_t address; /* of the receive buffer's first byte, or 0 */
};

struct data_header {
    uint64_t receive_id;
    int64_t offset;
};

/* TAKEN, WRITTEN, CANCELLED and REFUSED. */
struct receipt {
    uint64_t id;
    int64_t size;
};

struct cancellation {
    struct envelope envelope;
    uint32_t unused;
    uint64_t send_id;
};

static inline struct envelope envelope_for(const struct comm *comm, enum channel channel, int rank,
                                           int tag)
{
    struct context_id id = comm_context_of(comm, rank);
    return (struct envelope){0, id.slot << CHANNEL_BITS | channel, id.generation, comm->rank, tag};
}

static inline enum channel envelope_channel(const struct envelope *envelope)
{
    return envelope->slot_and_channel % (1 << CHANNEL_BITS);
}

/* NULL if the communicator has been freed. */
static inline struct match_queues *envelope_queues(const struct envelope *envelope)
{
    struct context *context = context_find(
        (struct context_id){envelope->slot_and_channel >> CHANNEL_BITS, envelope->generation});
    return LIKELY(context) ? &context->queues[envelope_channel(envelope)] : NULL;
}

static inline int send_receipt(struct weft_peer *peer, uint8_t kind, uint64_t id, int64_t size)
{
    return am_send(peer, kind, &(struct receipt){id, size}, NULL, 0);
}
