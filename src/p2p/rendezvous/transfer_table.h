/* One side of a message that takes more than one frame. Frames name a transfer by an id that is an
 * index and a generation, so a stale or forged one finds nothing. */
#pragma once

#include "accelerator/address.h"
#include "datatype/datatype.h"
#include "p2p/peer/peer.h"
#include "p2p/request/request.h"

/* What becomes of a send when its receiver drops the message. */
enum on_refusal {
    REFUSAL_COMPLETES,      /* a standard send promises only that its buffer is free */
    REFUSAL_LEAVES_PENDING, /* a synchronous one must not succeed, but may yet be cancelled */
    REFUSAL_FAILS,          /* a blocking synchronous one cannot be */
};

struct transfer {
    uint64_t id;
    struct weft_peer *peer; /* NULL while the record is free */
    bool outbound;
    bool streaming;  /* this side has begun to move its data */
    bool moving;     /* counted among messages_in_transfer */
    bool cancelling; /* the receiver has been asked to drop the RTS */
    bool refused;    /* the receiver has dropped it, and knows it no more */
    bool is_ending;  /* it finishes when it is no longer held */
    int holds;
    enum on_refusal on_refusal;
    /* What completes when it finishes. Inbound data that nobody wants has none. */
    struct request *request;
    struct message *message;    /* unexpected, and being filled */
    struct device_piece *piece; /* see p2p/device/pipeline.h */
    const struct datatype *type;
    void *buffer;
    uint64_t send_id;     /* of a receive into a device buffer */
    int64_t first_offset; /* of a piece; the bytes before it are not its own */
    int64_t size;         /* of the whole message */
    int64_t capacity;     /* how much of that the buffer holds */
    int64_t remaining;    /* bytes not yet accounted for */
    int error;            /* to complete the request with */
    enum copy_class copy_class;
    struct autotuner_trial trial; /* of the peer's `single_copy` for that class */
    void *next_free;
};

/* Takes everything but `id` from `initial`, and tells the request, if there is one. */
int transfer_create(const struct transfer *initial, struct transfer **transfer);

/* NULL unless the id is of a live transfer with this peer in this direction. */
struct transfer *transfer_find(const struct weft_peer *peer, uint64_t id, bool outbound);

/* Whether a range that came from the peer lies within the buffer. */
static inline bool transfer_covers(const struct transfer *transfer, int64_t offset, int64_t size)
{
    return offset >= transfer->first_offset && size >= 0 && size <= transfer->remaining &&
           offset <= transfer->capacity - size;
}

/* The receiver has asked for the data. An inbound transfer moves from the start. */
void transfer_set_moving(struct transfer *transfer);

void transfer_set_refused(struct transfer *transfer);

/* Notes that `size` more bytes are done, and finishes the transfer if they were the last. */
void transfer_account(struct transfer *transfer, int64_t size);

/* Completes the request or the message, and frees the record. */
void transfer_finish(struct transfer *transfer);

/* While a device works on its buffer, a transfer does not finish, even if its peer fails. */
static inline void transfer_hold(struct transfer *transfer)
{
    transfer->holds++;
}

void transfer_release(struct transfer *transfer);

/* Frees the record of a transfer that no peer has heard of. */
void transfer_abandon(struct transfer *transfer);

/* Goes through the live transfers of the merged VCIs. `position` starts at 0. */
const struct transfer *transfers_next(uint32_t *position);

void transfers_fail(const struct weft_peer *peer);

/* Makes the sends on the communicator's closed channels fail, and cancels those that can be. */
void transfers_fail_on_closed_channels(const struct comm *comm);

/* Whether no transfer is under way that a peer needs us for. */
bool transfers_are_idle(void);

void transfer_pool_init(struct messaging *state);
void transfers_stop(void);

/* Whether a CPU or a transport may take the data as one run of bytes. */
static inline bool transfer_is_contiguous(const struct transfer *transfer)
{
    return datatype_is_contiguous(transfer->type, transfer->capacity) &&
           !is_on_device(transfer->buffer);
}
