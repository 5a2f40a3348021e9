/* Uniform consensus among members that may die at any step, given that every death becomes known to
 * all and nobody is wrongly thought dead. This is the protocol alone: it neither sends nor knows
 * what a value is.
 *
 * The leader is the first member that is not gone. Everybody sends it a CONTRIBUTION, and again
 * whenever the leader changes. A leader that holds no value makes one from the contributions. It
 * sends that as a PROPOSAL, and when all that live have ACCEPTED, tells them that it is DECIDED. So
 * once anybody has decided, every survivor holds the value, and no later leader makes another.
 *
 * DECIDED therefore carries no value, and a member that has finished need not remember it. It only
 * has to answer a late CONTRIBUTION or PROPOSAL with DECIDED, which is up to the caller. */
#pragma once

#include "base/compiler.h"

enum consensus_message {
    CONSENSUS_CONTRIBUTION,
    CONSENSUS_PROPOSAL,
    CONSENSUS_ACCEPTED,
    CONSENSUS_DECIDED,
    CONSENSUS_MESSAGES
};

struct consensus;

/* None of these calls back. */
struct consensus_calls {
    bool (*is_gone)(struct consensus *consensus, int member);
    /* With this member's contribution, or the value that is held. Never to this member itself. */
    void (*send)(struct consensus *consensus, int member, enum consensus_message type);
    /* Makes the value to hold. Every member that is not gone has contributed. */
    void (*combine)(struct consensus *consensus);
};

struct consensus {
    const struct consensus_calls *calls;
    int count, self;
    uint8_t *received; /* by member, a bit for each type of message; zeros at first */
    bool decided;

    int leader;
    int proposer;      /* of the value that is held, or -1 */
    int first_awaited; /* the leader has the awaited message from all before this member */
    bool contributed;  /* to this leader */
};

static inline bool consensus_needs_reply(enum consensus_message type)
{
    return type == CONSENSUS_CONTRIBUTION || type == CONSENSUS_PROPOSAL;
}

void consensus_init(struct consensus *consensus, const struct consensus_calls *calls, int count,
                    int self, uint8_t *received);

/* Takes a message in. True if it is a proposal whose value is to be held from now on. */
bool consensus_receive(struct consensus *consensus, int member, enum consensus_message type);

/* Takes every step that is possible. Call it at the start, after each message and when a member has
 * gone, until it says that the value is decided. */
bool consensus_advance(struct consensus *consensus);
