/* What members vote in an agreement or a shrink, and the verdict that a leader makes of the votes.
 */
#pragma once

#include "ft/letter.h"

/* A member's contexts for the shrunken communicator. */
struct seat {
    struct context_id context, local_context;
};

struct vote {
    int32_t flags;
    uint8_t shrinks, knows_revoked;
    struct seat seat;
    int32_t failed_count, acknowledged_count; /* the latter are the first of the former */
    int32_t failed[];
};

struct verdict {
    int32_t flags[2];       /* of the group that is numbered first, and of the other */
    int32_t unacknowledged; /* a member that is left out and that some voter has not; or -1 */
    uint8_t all_shrink, some_shrink, all_know_revoked;
    /* Then a byte for each member, set if it is left out. With `all_shrink`, then their seats. */
    uint8_t left_out[];
};

static inline struct vote *vote_in(const struct letter *letter)
{
    return (struct vote *)letter->data;
}

static inline struct verdict *verdict_in(const struct letter *letter)
{
    return (struct verdict *)letter->data;
}

size_t verdict_size(int members, bool with_seats);
struct seat *verdict_seats(const struct verdict *verdict, int members);

/* With the failures that this process knows of now. NULL when memory has run out. */
struct letter *vote_create(const struct comm *comm);

bool vote_is_sound(const struct letter *letter, int members);
bool verdict_is_sound(const struct letter *letter, int members);

/* Leaves out whoever has not voted, or is known to some voter to have failed. `letter` has room for
 * a verdict with seats if this process's vote is to shrink. `tally` has room for an int per member.
 */
void verdict_reach(const struct comm *comm, struct letter *const *votes, int *tally,
                   struct letter *letter);
