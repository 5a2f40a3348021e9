/* The active messages of one-sided communication. All but WAKE, UNMAPPED, WORD and
 * WORD_REPLY are ordered.
 *
 * An OPERATION carries a fragment of an access. One that fetches gets a REPLY, which therefore also
 * acknowledges all that came before it; a fetch of no bytes serves only as a flush. A target
 * datatype that is neither predefined nor contiguous is sent ahead in TYPE messages, and the target
 * caches it until another replaces it. A large put or get is a LARGE message, and its data is a
 * point-to-point message on the window's communicator. So is a large accumulate between devices. */
#pragma once

#include "p2p/am/active_message.h"
#include "rma/access.h"

/* The kinds that am_register has given to these messages. */
extern struct rma_kinds {
    uint8_t operation;
    uint8_t large;
    uint8_t type;
    uint8_t reply;
    uint8_t signal;
    uint8_t route;
    uint8_t word, word_reply; /* see lock_words.h */
    uint8_t wake;             /* ends a sleep, and nothing else */
    uint8_t unmapped; /* to rank 0: the sender has unmapped a window that may be broken there */
} rma_kinds;

struct rma_header {
    uint32_t sequence;
    uint32_t window_number; /* at the receiver */
    int32_t rank;           /* of the sender */
};

enum { CACHED_TYPE = 0 }; /* in place of a predefined type's index */

enum { LARGE_ACCUMULATE_LIMIT = 16 * MIB }; /* the target needs room for all of its operands */

enum rma_atomicity {
    NOT_ATOMIC,
    ACCUMULATES,
    COMPARES, /* the data is the new value, then the comparand */
};

struct rma_operation_header {
    struct rma_header window;
    uint8_t type, op;
    uint8_t fetches;
    uint8_t atomicity;
    int64_t offset; /* of the target buffer */
    int64_t from;   /* the fragment's offset in the packed bytes; in LARGE, the first tag */
    int64_t size;   /* of the fragment */
    int64_t whole;  /* of the access, which is refused as a whole or not at all */
};

struct rma_type_header {
    struct rma_header window;
    uint32_t unused;
    int64_t size; /* of the whole description */
};

struct rma_route_header {
    struct rma_header window;
    uint16_t item; /* enum rma_route_item */
    uint16_t rail;
    uint64_t value; /* of an rkey, the address of its memory */
};

enum rma_word_action { WORD_READ, WORD_ADD, WORD_COMPARE_SWAP };

/* In the reply, `operand` is the word's old value, and the data is the lock block. */
struct rma_word_header {
    struct rma_header window;
    uint16_t action;
    uint16_t word; /* its index in the lock block */
    uint64_t operand, expected;
};

enum rma_signal {
    SIGNAL_LOCK_SHARED,
    SIGNAL_LOCK_BYPASS,
    SIGNAL_LOCK_EXCLUSIVE,
    SIGNAL_GRANT,
    SIGNAL_UNLOCK,
    SIGNAL_POST,
    SIGNAL_COMPLETE,
    SIGNAL_ROUTE_REQUEST,
    SIGNAL_LOCK_DEFERRED, /* a bypassing request waits for a drain; the origin must retry */
    SIGNAL_LOCK_RETRY,
    SIGNAL_START,         /* what follows awaits a post */
    SIGNAL_AFTER_FENCE,   /* what follows awaits the fence whose number is the data */
    SIGNAL_IN_FENCE,      /* the sender has entered that fence */
    SIGNAL_ON_DEVICE,     /* an access has reached a device; the data may be an ipc_range */
    SIGNAL_DEVICE_FAILED, /* in an operation that the next reply covers; the data says how */
};

/* Also the header of a REPLY, whose value says whether an access was refused since the last one. */
struct rma_signal_header {
    struct rma_header window;
    uint32_t value;
};

static inline struct rma_header rma_header_for(const struct window *window,
                                               const struct rma_peer *other)
{
    return (struct rma_header){0, other->window_number, window->rank};
}

static inline struct rma_header rma_header_for_rank(const struct window *window, int rank)
{
    return (struct rma_header){0, window_part(window, rank).window_number, window->rank};
}

/* For a frame that a later call completes: it may as well travel with what that call sends. */
enum { RMA_NOT_URGENT = WEFT_MORE | WEFT_NOT_URGENT };

struct stored_frame;

/* protocol.c */
void rma_register_handlers(void);
void rma_peer_cleanup(struct rma_peer *other);
int rma_signal_send(struct window *window, struct rma_peer *other, enum rma_signal signal);
int rma_signal_send_with(struct window *window, struct rma_peer *other, enum rma_signal signal,
                         unsigned hints);
int rma_signal_send_count(struct window *window, struct rma_peer *other, enum rma_signal signal,
                          uint64_t count, unsigned hints);
int rma_handle_stored_frame(struct window *window, struct rma_peer *origin, struct weft_peer *peer,
                            const struct stored_frame *frame);
COLD int rma_refuse_unattached(const struct rma_peer *target);
COLD int rma_refuse_partial_put(const struct rma_peer *origin);

/* The error for the target's text, which need not end with a null character. */
COLD int rma_error_at_target(const struct rma_peer *target, const char *detail, size_t size);

/* origin.c. The request, which may be NULL, completes unless rma_origin_send fails. */
int rma_origin_send(struct window *window, const struct rma_access *access, struct weft_peer *peer,
                    struct request *request);

/* Sends the packed bytes from `header->from` to `end`. The request goes with the access's last. */
int rma_origin_send_fragments(struct window *window, const struct rma_access *access,
                              struct weft_peer *peer, struct rma_operation_header *header,
                              int64_t end, struct request *request);

/* Sends a LARGE message and starts its transfer. */
int rma_origin_send_large(struct window *window, const struct rma_access *access,
                          struct weft_peer *peer, struct rma_operation_header *header,
                          struct request *request);

/* Returns false if the reply does not match the oldest outstanding fetch. */
bool rma_origin_handle_reply(struct rma_peer *target, bool refused, const void *data, size_t size);

/* Call it before an operation or a lock request, which must not overtake the latest fence. */
int rma_origin_announce_fence(struct window *window, struct rma_peer *target);

/* Waits until the target has opened the epoch. */
int rma_origin_await_opening(struct window *window, struct rma_peer *target);

/* The same, before an access that goes past the target. */
static inline int rma_origin_await_epoch(struct window *window, struct rma_peer *target)
{
    TRY(rma_origin_announce_fence(window, target));
    return rma_origin_await_opening(window, target);
}

/* Counts a frame that is about to be sent. Waits first if the target may be storing too much. */
int rma_origin_limit_early(struct window *window, struct rma_peer *target, int64_t size);

static inline void rma_origin_note_open(struct rma_peer *target)
{
    target->out.awaited = AWAITS_NOTHING;
    target->out.early_bytes = 0;
}

static inline bool rma_origin_has_frames_under_way(const struct rma_peer *target)
{
    return target->out.needs_flush || !list_is_empty(&target->out.fetches);
}

/* A flush also shows that the lock is held. */
static inline bool rma_origin_needs_flush(const struct rma_peer *target)
{
    const struct rma_origin_state *out = &target->out;
    return out->needs_flush || (out->awaited == AWAITS_LOCK && list_is_empty(&out->fetches));
}

/* Asks the target to acknowledge all that it was sent. Does not wait. */
int rma_origin_start_flush(struct window *window, struct rma_peer *target);

/* Waits for the replies, large transfers and device copies that are outstanding now, and returns
 * their error. */
int rma_origin_wait(struct window *window, struct rma_peer *target);

/* Fails all outstanding operations on the target. */
void rma_origin_fail_all(struct rma_peer *target, int error);

/* target.c. The caller has checked that `peer` is the origin's process. */
int rma_target_handle_operation(struct window *window, struct rma_peer *origin,
                                struct weft_peer *peer, const struct rma_operation_header *header,
                                const char *data, size_t size);
int rma_target_handle_large(struct window *window, struct rma_peer *origin, struct weft_peer *peer,
                            const struct rma_operation_header *header);
int rma_target_handle_type(struct rma_peer *origin, const struct weft_peer *peer,
                           const struct rma_type_header *header, const void *data, size_t size);

/* Does a well-formed operation on the host's memory, or with no type a flush. */
int rma_target_apply(struct window *window, struct rma_peer *origin, struct weft_peer *peer,
                     const struct rma_operation_header *header, const struct datatype *type,
                     const char *data);
int rma_target_reply(struct window *window, struct rma_peer *origin, struct weft_peer *peer,
                     const struct am_payload *payload);

/* device_source.c. As rma_origin_send_fragments, for a whole access whose source is on a device. */
int rma_send_from_device(struct window *window, const struct rma_access *access,
                         struct weft_peer *peer, struct rma_operation_header *header,
                         struct request *request);

/* large_transfer.c. Both sides of a put or get whose data is a point-to-point message. */
int rma_large_start(struct window *window, const struct rma_access *access,
                    const struct rma_operation_header *header, struct request *request);
int rma_large_serve(struct window *window, struct rma_peer *origin, struct rma_buffer buffer,
                    int64_t size, bool fetches, int tag);

/* Whether the first `count` large transfers to the target have finished. */
bool rma_large_have_finished(const struct rma_peer *target, uint64_t count);
