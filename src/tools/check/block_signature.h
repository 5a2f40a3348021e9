/* A block signature is the size and type of one block of a member's data in a collective. This
 * compares two of them. */
#pragma once

#include "coll/collective.h"
#include "tools/check/sender_info.h"

struct block_signature {
    const struct sender_info *sender_info; /* NULL if there is nothing to compare */
    enum collective_kind kind;
    int64_t bytes;
};

/* The wire form. */
struct packed_signature {
    uint32_t sender_info, kind;
    int64_t bytes;
};

static inline struct block_signature
block_signature_of(struct check_site *site, enum collective_kind kind, struct span block)
{
    struct block_signature signature = {.kind = kind};
    if (LIKELY(!__builtin_mul_overflow(block.count, block.type->size, &signature.bytes)))
        signature.sender_info = sender_info_for(site, block.type, false);
    return signature;
}

/* With sessions alone a rank may have exited, and some networks would try to reach it for ever. So
 * a signature then opens no connection. */
bool block_signature_may_go_to(int process);

/* Also sends the sender info that the signature refers to, if the peer lacks it. */
int block_signature_pack(struct weft_peer *peer, const struct block_signature *signature,
                         struct packed_signature *sent);
struct block_signature block_signature_unpack(int process, const struct packed_signature *sent);

/* Reports it if what the process gives is not what this one expects. */
void block_signatures_compare(int process, const struct block_signature *given,
                              const struct block_signature *expected);
