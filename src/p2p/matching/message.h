/* The receiving side: what happens when a message arrives, and when it meets its receive. */
#pragma once

#include "accelerator/address.h"
#include "p2p/matching/credit.h"
#include "p2p/matching/match.h"
#include "p2p/matching/message_metadata.h"
#include "p2p/protocol.h"
#include "transport/shm/loan.h"

enum { MESSAGE_INLINE_SIZE = 40 };

/* A message that arrived before its receive. */
struct message {
    struct object object; /* has references only after a matched probe */
    struct unexpected_entry entry;
    struct weft_peer *peer;
    int64_t size;
    struct message_metadata metadata; /* until its match is reported */
    char *data;                       /* NULL while the sender has it */
    uint64_t send_id;                 /* not 0 while the sender waits for an answer */
    uint64_t address;
    int64_t credit;    /* to return to the sender */
    bool filling;      /* `data` is still arriving */
    bool dropped;      /* and nobody will receive it */
    bool overdrawn;    /* see credit_overdraw */
    bool is_borrowed;  /* `data` is in the bounce buffer of `loan` */
    bool is_offered;   /* `address` stands for an offer that is still to be answered */
    bool awaits_fetch; /* see p2p/device/late_fetch.h */
    int error;
    struct request *matched_receive; /* the receive that waits until it is filled */
    struct comm *comm;               /* after a matched probe */
    union {
        char inline_data[MESSAGE_INLINE_SIZE];
        struct shm_loan loan;
        struct {
            struct list link;
            int64_t time;
        } fetch;
    };
};

static inline struct message *message_of(struct unexpected_entry *entry)
{
    return CONTAINER_OF(entry, struct message, entry);
}

/* What a receive of a matched message must hold. MPI_MESSAGE_NO_PROC stands for one on self. */
static inline vci_set message_needs(const struct message *message)
{
    return message->comm ? vci_bit(message->comm->vci) : ALL_VCIS;
}

COLD int receive_truncation_error(const struct request *request, int64_t size);

/* Fills in the status for a message of `size` bytes, and returns the error to complete with. */
static inline int receive_set_status(struct request *request, int source, int tag, int64_t size)
{
    request->status.source = source;
    request->status.tag = tag;
    request->status.bytes = MIN(size, request->size);
    message_totals_add(&progress_held()->messages.received, (uint64_t)size);
    return UNLIKELY(size > request->size) ? receive_truncation_error(request, size) : 0;
}

/* Takes the receive for an eager message, if it is the first that is posted and has room, in one
 * piece or, with `in_steps`, in a layout that suits those. NULL leaves the message to its handler.
 */
static ALWAYS_INLINE struct request *receive_take_first_posted(const struct match_header *envelope,
                                                               size_t size, bool in_steps)
{
    struct match_queues *queues = envelope_queues(envelope);
    struct request *first =
        queues ? match_first_posted(queues, envelope->source, envelope->tag) : NULL;
    if (UNLIKELY(!first || (int64_t)size > first->size || is_on_device(first->buffer) ||
                 !(in_steps ? datatype_suits_short_steps : datatype_is_contiguous)(first->type,
                                                                                   (int64_t)size)))
        return NULL;
    match_take_first_posted(queues);
    return first;
}

/* For such a receive, once the data is in its buffer. */
static ALWAYS_INLINE void receive_complete(struct weft_peer *peer, struct request *request,
                                           const struct match_header *envelope, size_t size)
{
    metadata_matched_on_arrival(peer, envelope, request, (int64_t)size);
    request->status.source = envelope->source;
    request->status.tag = envelope->tag;
    request->status.bytes = (int64_t)size;
    message_totals_add(&progress_held()->messages.received, size);
    credit_return(peer, credit_cost((int64_t)size));
    request_complete(request, 0);
}

/* Queues a message whose data is all at hand. `credit` is returned when it is consumed. `send_id`
 * is 0 unless the sender waits for an answer. */
int message_store(struct weft_peer *peer, struct match_queues *queues,
                  const struct match_header *envelope, const struct am_payload *payload,
                  int64_t credit, uint64_t send_id);

int message_handle_rts(struct weft_peer *peer, const struct rts_header *rts);

/* Asks for the data of a queued message that has only its RTS, if there is room. */
void message_fetch(struct message *message);

/* Each of these takes over a message that is in no queue. */
void message_receive(struct message *message, struct request *request);
void message_drop(struct message *message);

/* Is told of a short message of a collective whose communicator is gone. */
extern void (*collective_message_dropped)(int process, int tag);

/* Frees the message without telling its sender. */
void message_free(struct message *message);

void message_filled(struct message *message, int error);

/* Fails the receives that only this peer's process could satisfy. */
void receives_fail(struct weft_peer *first);

/* While this is on, the program's messages that match no posted receive are dropped. */
void messages_set_refusing(bool refuse_them);

void message_pool_init(struct messaging *state);
void messages_start(void);
void messages_stop(void);
