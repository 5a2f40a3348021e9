/* The frames of one-sided communication. All but WAKE and LEFT are ordered.
 *
 * An OPERATION carries a piece of an access. One that fetches gets an ANSWER, which therefore also
 * confirms all that came before it; one of no bytes serves only for that. A target type that is
 * neither predefined nor contiguous goes ahead in TYPE frames, and is kept until another replaces
 * it. A long put or get is a BULK frame, and its data is a message on the window's communicator. */
#pragma once

#include "p2p/active_message.h"
#include "rma/access.h"

/* The kinds of frame. */
extern struct rma_kinds {
    uint8_t operation;
    uint8_t bulk;
    uint8_t type;
    uint8_t answer;
    uint8_t signal;
    uint8_t key;
    uint8_t wake; /* ends a sleep, and nothing else */
    uint8_t left; /* to rank 0: the sender has unmapped a window that may be broken there */
} rma_kinds;

struct window_header {
    uint32_t sequence;
    uint32_t window_number; /* at the receiver */
    int32_t rank;           /* of the sender */
};

enum { DESCRIBED_TYPE = 0 }; /* in place of a predefined type's index */

struct operation_header {
    struct window_header window;
    uint8_t type, op;
    uint8_t fetches;
    uint8_t compares; /* the data is the new value, then the comparand */
    int64_t offset;   /* of the target buffer */
    int64_t from;     /* the piece's place in the packed bytes; in BULK, the messages' first tag */
    int64_t size;     /* of the piece */
    int64_t whole;    /* of the access, which is refused as a whole or not at all */
};

struct type_header {
    struct window_header window;
    uint32_t unused;
    int64_t size; /* of the whole description */
};

struct key_header {
    struct window_header window;
    uint32_t unused;
    uint64_t base;
    uint8_t key[WEFT_REMOTE_KEY_SIZE];
};

enum signal {
    SIGNAL_LOCK_SHARED,
    SIGNAL_LOCK_PASSING,
    SIGNAL_LOCK_EXCLUSIVE,
    SIGNAL_GRANT,
    SIGNAL_UNLOCK,
    SIGNAL_POST,
    SIGNAL_COMPLETE,
    SIGNAL_WANT_KEY,
    SIGNAL_HELD_BACK, /* a passing request waits for a drain, whose end only an ASK_AGAIN reveals */
    SIGNAL_ASK_AGAIN,
};

/* Also an ANSWER's, where the value says whether an access has been refused since the last one. */
struct signal_header {
    struct window_header window;
    uint32_t value;
};

static inline struct window_header header_for(const struct window *window,
                                              const struct member *member)
{
    return (struct window_header){0, member->window_number, window->rank};
}

/* protocol.c */
void protocol_start(void);
void protocol_forget(struct member *member);
int signal_send(struct window *window, struct member *member, enum signal signal);
COLD int refuse_unattached(const struct member *member);

/* origin.c. The request, which may be NULL, completes unless origin_send fails. */
int origin_send(struct window *window, const struct access *access, struct request *request);

/* False if it is not the answer that is due. */
bool origin_take_answer(struct member *member, bool refused, const void *data, size_t size);

/* Has the member confirm what it was sent, with no wait. */
int origin_ask_to_confirm(struct window *window, struct member *member);

/* Waits for the answers and long transfers that are due now, and returns what went wrong. */
int origin_await(struct window *window, struct member *member);

/* Fails all that waits for the member's answers. */
void origin_abandon(struct member *member, int error);

/* target.c. The sender is known to be the member. */
int target_operate(struct window *window, struct member *member, struct weft_peer *peer,
                   const struct operation_header *header, const char *data, size_t size);
int target_serve_bulk(struct window *window, struct member *member, struct weft_peer *peer,
                      const struct operation_header *header);
int target_learn_type(struct member *member, const struct weft_peer *peer,
                      const struct type_header *header, const void *data, size_t size);

/* remote.c. Whether the access can be a remote read or write now. */
bool remote_is_possible(struct window *window, const struct access *access, struct weft_peer *peer);
int remote_serve_key(struct window *window, struct member *member, struct weft_peer *peer);

/* bulk.c. Both sides of a put or get that is not copied into frames. With a `fabric`, the origin
 * first tries to do it alone on that rail. */
int bulk_start(struct window *window, const struct access *access,
               const struct operation_header *header, struct weft_endpoint *fabric,
               struct request *request);
int bulk_serve(struct window *window, struct member *member, struct typed_buffer buffer,
               int64_t size, bool fetches, int tag);

/* Fails the remote accesses to a member that has failed. Messages fail by themselves. */
void bulks_abandon(struct member *member, int error);

/* Whether the first `count` long transfers to the member have finished. */
bool bulks_have_finished(const struct member *member, uint64_t count);
