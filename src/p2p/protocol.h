/* The active messages of point-to-point communication. All peers are little-endian.
 *
 * A message that fits one frame, and the sender's credit, is EAGER. Any other begins with an RTS.
 * If it is short enough to be eager, its data is in that frame or follows at once in EAGER_FRAGMENT
 * frames. If not, the receiver waits for a match and then has each byte range moved in one of three
 * ways:
 *   - it sends a CTS, and the sender answers with DATA frames;
 *   - it sends a CTS with an address, and the sender puts the data there and sends SENDER_FIN;
 *   - it gets the data itself, or does not want it, and sends RECEIVER_FIN.
 * A receiver that will never match the message sends REFUSED instead; see p2p/cancel.c. On rails
 * that need registration there is a fourth way; see p2p/rendezvous/rdma_pipeline.h. GPUs have
 * more; see p2p/device/protocol.h. Each side is done when it has accounted for every byte, in
 * whatever order. */
#pragma once

#include "objects/comm.h"
#include "p2p/am/active_message.h"
#include "p2p/matching/context.h"

enum { CHANNEL_BITS = 2 };
_Static_assert(CHANNELS <= 1 << CHANNEL_BITS, "an envelope has no room for the channel");

struct match_header {
    uint32_t sequence;
    uint32_t slot_and_channel, generation; /* of the receiver's context */
    int32_t source, tag;
};

enum rts_flag {
    DATA_FOLLOWS = 1 << 0,
    MAY_FETCH = 1 << 1,   /* it lacked only credit, so the receiver may take it before it matches */
    OFFERED = 1 << 2,     /* see p2p/rendezvous/offer.h */
    FROM_DEVICE = 1 << 3, /* with MAY_FETCH: more credit would not have made it eager */
};

struct rts_header {
    struct match_header envelope;
    uint32_t flags;
    int64_t size;
    uint64_t send_id; /* 0 if the sender waits for no answer */
    uint64_t address; /* of the data, if it is contiguous and the rail has remote access */
};

struct cts_header {
    uint64_t send_id, receive_id;
    int64_t offset, size;
    uint64_t address; /* of the receive buffer's first byte, or 0 */
};

struct data_header {
    uint64_t receive_id;
    int64_t offset;
};

/* RECEIVER_FIN, SENDER_FIN, CANCELLED and REFUSED. */
struct fin_header {
    uint64_t id;
    int64_t size;
};

struct cancel_header {
    struct match_header envelope;
    uint32_t unused;
    uint64_t send_id;
};

static inline struct match_header envelope_for(const struct comm *comm, enum channel channel,
                                               int rank, int tag)
{
    struct context_id id = comm_context_of(comm, rank);
    return (struct match_header){0, id.slot << CHANNEL_BITS | channel, id.generation, comm->rank,
                                 tag};
}

static inline enum channel envelope_channel(const struct match_header *envelope)
{
    return envelope->slot_and_channel % (1 << CHANNEL_BITS);
}

/* NULL if the communicator has been freed. */
static inline struct match_queues *envelope_queues(const struct match_header *envelope)
{
    struct context *context = context_find(
        (struct context_id){envelope->slot_and_channel >> CHANNEL_BITS, envelope->generation});
    return LIKELY(context) ? &context->queues[envelope_channel(envelope)] : NULL;
}

static inline int send_fin(struct weft_peer *peer, uint8_t kind, uint64_t id, int64_t size)
{
    return am_send(peer, kind, &(struct fin_header){id, size}, NULL, 0);
}
