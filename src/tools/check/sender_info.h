/* Sender info says from which call site a message was sent, and with which type. It does not make
 * messages longer: a sender sends each record once to a peer, and then only says when it switches
 * to another, which applies to all messages that follow (p2p/matching/message_metadata.h). Only
 * ranks of one job check each other. */
#pragma once

#include "datatype/signature_hash.h"
#include "p2p/am/active_message.h"
#include "tools/check/site.h"

struct sender_info {
    struct signature_unit unit;
    uint32_t id;
    uint32_t wants_ack; /* see held_send.h */
    uint64_t is_ready;
    char unit_text[SIGNATURE_TEXT_SIZE];
    struct call_location location;
};

struct local_sender_info {
    struct local_sender_info *next; /* of the same site */
    struct sender_info sender_info;
};

/* Whether a record of a ready send has arrived. */
extern bool has_seen_ready_send;

int sender_info_start(void);

/* Also in a rank that does not check, so that it can explain why it cannot work with one that
 * does. */
void sender_info_init(void);

NOINLINE const struct sender_info *sender_info_search(struct check_site *site,
                                                      struct datatype *type, bool wants_ack);

/* NULL when memory has run out. */
static inline const struct sender_info *sender_info_for(struct check_site *site,
                                                        struct datatype *type, bool wants_ack)
{
    const struct local_sender_info *first = site->sender_infos;
    if (LIKELY(first && first->sender_info.unit.signature_hash == signature_unit_hash(type) &&
               first->sender_info.wants_ack == wants_ack))
        return &first->sender_info;
    return sender_info_search(site, type, wants_ack);
}

/* Makes sure that the peer knows the record by its id. */
NOINLINE int sender_info_define(struct weft_peer *peer, const struct sender_info *sender_info);

/* Makes the record apply to the program's next messages to the peer. */
int sender_info_use(struct weft_peer *peer, const struct sender_info *sender_info);

/* A record that the process has sent to this one, or NULL. */
const struct sender_info *sender_info_of(int process, uint32_t id);
