/* A postmark says where a message was sent from, and with which type. Messages do not grow by it: a
 * sender defines each postmark once to a peer, and then only says when it switches to another,
 * which is valid for all that follows (p2p/stamp.h). Only ranks of one job check each other. */
#pragma once

#include "check/fingerprint.h"
#include "check/site.h"
#include "p2p/wire.h"

enum { FRAME_POSTMARK = FRAME_FIRST_CHECK, FRAME_SWITCH, FRAME_RECEIPT, FRAME_CHANGE };

struct postmark {
    struct unit unit;
    uint32_t id;
    uint32_t wants_receipt; /* see hold.h */
    char unit_text[UNIT_TEXT_SIZE];
    struct place place;
};

struct own_postmark {
    struct own_postmark *next; /* of the same site */
    struct postmark postmark;
};

int postmarks_start(void);

/* Has a rank that does not check explain why it cannot work with one that does. */
void postmarks_refuse(void);

NOINLINE const struct postmark *postmark_search(struct site *site, struct datatype *type,
                                                bool wants_receipt);

/* NULL when memory has run out. */
static inline const struct postmark *postmark_for(struct site *site, struct datatype *type,
                                                  bool wants_receipt)
{
    const struct own_postmark *first = site->postmarks;
    if (LIKELY(first && first->postmark.unit.fingerprint == unit_fingerprint(type) &&
               first->postmark.wants_receipt == wants_receipt))
        return &first->postmark;
    return postmark_search(site, type, wants_receipt);
}

/* Makes sure that the peer knows the postmark by its id. */
NOINLINE int postmark_define(struct weft_peer *peer, const struct postmark *postmark);

/* Puts the postmark on the program's next messages to the peer. */
int postmark_use(struct weft_peer *peer, const struct postmark *postmark);

/* One that a process has defined to this one, or NULL. */
const struct postmark *postmark_of(int process, uint32_t id);
