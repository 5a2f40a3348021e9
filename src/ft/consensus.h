/* Uniform consensus among members that may die at any step, given that every death becomes known
 * to all and nobody is wrongly thought dead. This is the protocol alone: it neither sends nor knows
 * what a value is.
 *
 * The leader is the first member that is not gone. Everybody sends it a VOTE, and again whenever
 * the leader changes. A leader that holds no value makes one from the votes. It sends that as a
 * PROPOSAL, and when all that live have ACCEPTED, tells them that it is DECIDED. So once anybody
 * has decided, every survivor holds the value, and no later leader makes another.
 *
 * DECIDED therefore carries no value, and a member that has finished needs no memory of it. It only
 * has to answer a late VOTE or PROPOSAL with DECIDED, which is up to the owner of this record. */
#pragma once

#include "base/compiler.h"

enum word { WORD_VOTE, WORD_PROPOSAL, WORD_ACCEPTED, WORD_DECIDED, WORDS };

struct consensus;

/* None of these calls back. */
struct consensus_calls {
    bool (*is_gone)(struct consensus *consensus, int member);
    /* With the own vote, or the value that is held. Never to this member itself. */
    void (*send)(struct consensus *consensus, int member, enum word word);
    /* Makes the value to hold. Every member that is not gone has voted. */
    void (*count_votes)(struct consensus *consensus);
};

struct consensus {
    const struct consensus_calls *calls;
    int count, self;
    uint8_t *heard; /* by member, a bit for each word; zeros at first */
    bool decided;

    int leader;
    int proposer;    /* of the value that is held, or -1 */
    int first_owing; /* a leader has from all before this one what it waits for */
    bool voted;      /* to this leader */
};

static inline bool word_needs_answer(enum word word)
{
    return word == WORD_VOTE || word == WORD_PROPOSAL;
}

void consensus_init(struct consensus *consensus, const struct consensus_calls *calls, int count,
                    int self, uint8_t *heard);

/* Takes a word in. True if it is a proposal whose value is to be held from now on. */
bool consensus_hear(struct consensus *consensus, int member, enum word word);

/* Takes every step that is due. Call it at the start, after each word and when a member has gone,
 * until it says that the value is decided. */
bool consensus_advance(struct consensus *consensus);
