/* The active messages of revocation and agreement. They bypass matching, so they work on a closed
 * communicator, and are answered even by a process that has freed it. */
#pragma once

#include "ft/members.h"
#include "p2p/am/active_message.h"
#include "p2p/matching/context.h"

extern uint8_t revocation_kind, agreement_kind;

/* Starts every message. `sender` and `receiver` are member numbers. */
struct ft_header {
    uint32_t sequence;
    int32_t sender, receiver;
    uint32_t type;
    struct context_id from, to;
};

struct ft_header ft_header_for(const struct comm *comm, int member, uint32_t type);

static inline struct ft_header ft_header_reply(const struct ft_header *header, uint32_t type)
{
    return (struct ft_header){0, header->receiver, header->sender, type, header->to, header->from};
}

/* Whether the peer is the member that a message names as its sender. */
bool ft_sender_is_valid(const struct comm *comm, const struct ft_header *header,
                        const struct weft_peer *peer);

/* A message for a failed peer is dropped. Any other error ends the job, as the peer would wait. */
void ft_send(struct weft_peer *peer, uint8_t kind, void *header, const struct am_payload *payload);
