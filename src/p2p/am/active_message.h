/* Active messages: frames that name a handler at the receiver. Everything above the transports is
 * built from them. Sending never waits and never fails for lack of room, as a frame that the
 * transport cannot take is copied to the peer's backlog. The caller holds the peer's VCI. */
#pragma once

#include "base/copy.h"
#include "datatype/datatype.h"
#include "p2p/peer/peer.h"
#include "progress/progress.h"
#include "transport/shm/pipelined_copy.h"

enum am_kind {
    AM_EAGER,
    AM_RTS,
    AM_EAGER_FRAGMENT,
    AM_CTS,
    AM_DATA,
    AM_RECEIVER_FIN,
    AM_SENDER_FIN,
    AM_CANCEL,
    AM_CANCELLED,
    AM_CREDIT,
    AM_CREDIT_RECALL,
    AM_CREDIT_RELEASE,
    AM_REFUSED,
    AM_JOB_BARRIER,
    AM_RDMA_CTS,
    AM_RDMA_FIN,
    AM_READY,
    AM_DEVICE_CTS,
    AM_DEVICE_RANGE,
    AM_DEVICE_REFUSED,
    AM_DEVICE_FAILED,
    AM_DEVICE_RECALL,
    AM_FIRST_FREE, /* am_register hands out the rest */
    AM_KINDS = 96
};

/* On shared rails, the bits of a frame's kind above these are the number of its VCI. */
enum { AM_KIND_BITS = 7 };
_Static_assert(AM_KINDS <= 1 << AM_KIND_BITS, "a kind has no room for the VCI");

struct am_handler {
    uint8_t header_size; /* at most WEFT_HEADER_LIMIT */
    /* Ordered frames of all kinds are handled in the order in which a peer sent them. Their header
     * begins with a uint32_t for the sequence number, which am_send fills in. */
    bool ordered;
    /* Also goes to peers that need nothing more from this rank, and so may have exited. */
    bool may_be_lost;
    /* Only serves to explain a hang, so it does not count as traffic. */
    bool diagnostic;
    bool expendable; /* diagnostic, and finalizing never waits for it to leave */
    bool per_vci;    /* needs only the peer's VCI, and not the global lock */
    /* Must not wait or call the program, and must check what it reads. The data is not aligned. An
     * error (a bad frame, no memory) makes the peer count as failed. */
    int (*handle)(struct weft_peer *peer, const void *header, const void *data, size_t size);
    /* Optional, for data that a transport can write to its place; see struct weft_host. Ordered
     * frames never go by `send`. Only the pipelined copy of shm places them, and lets no frame pass
     * meanwhile. */
    void *(*place)(struct weft_peer *peer, const void *header, size_t size);
    /* Optional, for a frame that shm is still writing and `place` has refused. Unpacks a part of
     * its data, or refuses the first part. `placed` follows the last. */
    bool (*unpack_part)(struct weft_peer *peer, const void *header,
                        const struct shm_frame_part *part);
    void (*placed)(struct weft_peer *peer, const void *header, size_t size);
};

extern struct am_handler am_handlers[AM_KINDS];

/* Gives an upper layer the next free kind. All processes must register the same handlers in the
 * same order, whatever their settings, so call this only from a layer's `init`. A feature that is
 * off leaves `handle` NULL, and its frames then count as malformed. */
uint8_t am_register(struct am_handler handler);

/* Whether frames of this kind count in a peer's `unordered_sent` and `unordered_handled`. */
static inline bool am_is_counted(uint8_t kind)
{
    return !am_handlers[kind].diagnostic && !am_handlers[kind].ordered;
}

/* `size` packed bytes of a buffer, from `offset` on. Without a type they are plain bytes. */
struct am_payload {
    const struct datatype *type;
    const void *buffer;
    int64_t offset;
    size_t size;
};

static ALWAYS_INLINE void payload_pack(const struct am_payload *payload, void *to)
{
    /* As integers, since an empty buffer may be a null pointer. */
    const void *shifted = (const void *)((uintptr_t)payload->buffer + payload->offset);
    if (!payload->type)
        copy_bytes(to, shifted, payload->size);
    else if (LIKELY(payload->type->contiguous))
        copy_bytes(to, datatype_start(payload->type, shifted), payload->size);
    else
        datatype_pack(payload->type, payload->buffer, payload->offset, to, (int64_t)payload->size);
}

void am_fill_long(struct weft_endpoint *rail, const struct am_payload *payload, void *to);

/* As payload_pack, into a reserved frame. The payload must last until the frame is committed. */
static ALWAYS_INLINE void am_fill(struct weft_endpoint *rail, const struct am_payload *payload,
                                  void *to)
{
    if (UNLIKELY(payload->size >= SHORTEST_ADAPTIVE_COPY) && rail->transport->fill && payload->type)
        am_fill_long(rail, payload, to);
    else
        payload_pack(payload, to);
}

/* How much of `left` bytes goes in the next frame. Pieces are alike, since a buffer that comes back
 * with data is quick to refill only as far as it was used. */
static inline size_t am_piece_size(size_t left, size_t limit)
{
    if (left <= limit)
        return left;
    size_t pieces = (left - 1) / limit + 1;
    return MIN(round_up((left - 1) / pieces + 1, CACHE_LINE), limit);
}

/* Sends a frame with at most the first rail's frame_limit of data. `payload` may be NULL, and
 * `hints` are of enum weft_commit_hint. Fails only if the peer has, or memory has run out. */
int am_send(struct weft_peer *peer, uint8_t kind, void *header, const struct am_payload *payload,
            unsigned hints);

/* Sends an unordered frame on one rail if it has room now. */
bool am_try_send(struct weft_peer *peer, struct weft_endpoint *rail, uint8_t kind,
                 const void *header, const struct am_payload *payload, unsigned hints);

static inline bool am_has_backlog(const struct weft_peer *peer)
{
    return !list_is_empty(&peer->backlog);
}

/* Whether no peer has a backlog, but for frames that only serve to find deadlocks. */
bool am_is_idle(void);

bool process_has_backlog(int process);

/* The frames that went to a process and that came from it, on all VCIs. */
struct process_frames {
    uint32_t sent, handled;
};

struct process_frames process_count_frames(int process);

/* Queues the task that sends the peer's backlog and then its streams. */
void am_schedule_sends(struct weft_peer *peer);

static ALWAYS_INLINE void am_commit(const struct weft_peer *peer, struct weft_endpoint *rail,
                                    uint8_t kind, unsigned hints)
{
    if (UNLIKELY(rail->transport->commit(rail, kind | peer->vci_in_kind, hints) == WEFT_PENDING))
        progress_require_poll();
}

/* Told of every peer that fails, after its `error` is set, so that it can fail what waits for it.
 */
struct failure_listener {
    struct list link;
    void (*peer_failed)(struct weft_peer *peer);
};

void peer_listen_for_failures(struct failure_listener *listener);

/* Marks the peer as failed. Listeners are told in a later task. */
COLD void peer_fail(struct weft_peer *peer, int error);

/* The error that a handler returns for a frame that makes no sense. */
COLD int am_malformed(const struct weft_peer *peer, const char *what);

/* Fills in the upcalls that concern frames and failures. */
void am_start(struct weft_host *host);

/* Frees the peer's backlog, out-of-order queue and streams. */
void am_discard_queued(struct weft_peer *peer);
