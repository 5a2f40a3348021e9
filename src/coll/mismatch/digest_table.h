/* What the digests keep (coll/mismatch/digest.h): a record for each rank that this one has had
 * collective messages with, and how many communicators it has had with any rank. */
#pragma once

#include "objects/group.h"

/* Making a communicator takes all its members, and a rank sends its sums only when it has
 * finished with all of its own. So if two ranks count equally many communicators, their sums
 * cover the same collectives. So do those of two ranks in MPI_Finalize, whose barrier neither has
 * passed. There the counts differ if only one has called collectives on some communicator. */
struct digest_sums {
    uint64_t comms; /* that have had collectives, with both ranks as members */
    uint64_t sent, received;
    uint64_t is_from_finalize;
};

struct peer_digest {
    int key; /* the rank plus 1, or 0 for a free record */
    uint64_t sent, received;
    uint64_t comms_sent; /* in the latest sums sent to the peer */
    struct digest_sums theirs;
};

/* Each separate VCI has records of its own, and only those under the main lock have more than sums.
 * Makes the held lock's record if need be. It moves at the next call. NULL when memory has run
 * out. */
struct peer_digest *peer_digest_get(int rank);

/* The total of all VCIs, under the global lock. It has zeros if there is no record. */
struct peer_digest peer_digest_read(int rank);

/* Counts a communicator with these others. Takes constant time if they are evenly spaced. */
int shared_comms_add(const struct group *group);
uint64_t shared_comms_with(int rank);
