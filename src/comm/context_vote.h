/* How the members of a new communicator come to have the same context id, so that none of them
 * keeps or exchanges a table of ids.
 *
 * Each member votes for the context that it has open, and the votes are combined by MPI_MAX. If
 * they differ, each moves to its first free slot from the highest vote on, and they vote again. As
 * the winner is open everywhere before anybody knows that it has won, no message comes too early.
 * A member holds only the context that it votes for, so votes that run at the same time never wait
 * for each other. They may keep taking each other's slots, so later rounds skip a random number. */
#pragma once

#include "objects/comm.h"
#include "p2p/request/request.h"

/* Up to this many members, a table of ids is small, and always takes just one exchange. */
enum { CONTEXT_TABLE_LIMIT = 8 };

/* All zero at a process that joins nothing. The highest complement gives the lowest value. */
struct context_vote {
    uint32_t slot, slot_complement;
    uint32_t generation, generation_complement;
    uint32_t random;
};

struct context_ballot {
    struct comm *comm; /* the new one; NULL at a process that joins nothing */
    struct context_vote own, combined;
    int rounds;
    bool decided;
};

/* Whether the children of this parent vote. */
static inline bool context_vote_is_used(const struct comm *parent)
{
    return parent->size > CONTEXT_TABLE_LIMIT && !parent->inter;
}

struct context_vote context_vote_for(struct context_id id);
void context_vote_combine(struct context_vote *combined, const struct context_vote *vote);

struct context_ballot context_ballot_for(struct comm *comm);

/* Ends a round whose result is in `combined`: sets `decided`, or else the next `own`. */
int context_ballot_count(struct context_ballot *ballot);

/* Collective. Runs the remaining rounds among all processes of the parent, which may be making
 * several communicators. */
int context_ballot_run(struct context_ballot *ballot, struct comm *parent);

/* Collective. Gives a persistent request, each start of which combines the votes of one round.
 * Unlike a nonblocking collective, that may be started from a callback. */
int context_ballot_init_request(struct context_ballot *ballot, struct comm *parent,
                                struct request **request);
