/* One consensus among a communicator's members, as a request. Members match agreements by the order
 * in which they start them. */
#pragma once

#include "ft/ballot.h"
#include "p2p/request.h"

/* What an agreement is for. */
struct motion {
    int *flags;            /* the vote, and the place for the result; NULL for a shrink */
    struct comm *shrunken; /* open; the agreement takes a reference of its own */
    /* Acts on the verdict, and gives the request's error. Must not wait. */
    int (*carry_out)(const struct motion *motion, struct comm *comm, const struct verdict *verdict);
};

int agreement_start(struct comm *comm, struct motion motion, struct request **request);
