/* A postmark says where a message was sent from, and with which type. Messages do not grow by it: a
 * sender defines each postmark once to a peer, and then only says when it switches to another,
 * which is valid for all that follows (p2p/message_metadata.h). Only ranks of one job check each
 * other. */
#pragma once

#include "datatype/signature_hash.h"
#include "p2p/active_message.h"
#include "tools/check/site.h"

struct sender_info {
    struct unit unit;
    uint32_t id;
    uint32_t wants_receipt; /* see hold.h */
    char unit_text[UNIT_TEXT_SIZE];
    struct place place;
};

struct own_postmark {
    struct own_postmark *next; /* of the same site */
    struct sender_info sender_info;
};

int postmarks_start(void);

/* A rank that does not check explains why it cannot work with one that does. */
void postmarks_init(void);

NOINLINE const struct sender_info *postmark_search(struct site *site, struct datatype *type,
                                                   bool wants_receipt);

/* NULL when memory has run out. */
static inline const struct sender_info *postmark_for(struct site *site, struct datatype *type,
                                                     bool wants_receipt)
{
    const struct own_postmark *first = site->postmarks;
    if (LIKELY(first && first->sender_info.unit.fingerprint == unit_fingerprint(type) &&
               first->sender_info.wants_receipt == wants_receipt))
        return &first->sender_info;
    return postmark_search(site, type, wants_receipt);
}

/* Makes sure that the peer knows the postmark by its id. */
NOINLINE int postmark_define(struct weft_peer *peer, const struct sender_info *sender_info);

/* Puts the postmark on the program's next messages to the peer. */
int postmark_use(struct weft_peer *peer, const struct sender_info *sender_info);

/* One that a process has defined to this one, or NULL. */
const struct sender_info *postmark_of(int process, uint32_t id);
