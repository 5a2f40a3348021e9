/* Brings the edges of MPI_Dist_graph_create to the ranks at their ends. In step k a rank passes on,
 * to the rank 2^k after it, the ends whose remaining distance has bit k set. So it talks to
 * 2 log2(size) ranks, and keeps nothing for the others. */
#pragma once

#include "objects/comm.h"

/* An edge, as the rank at one of its ends is told of it. */
struct edge_end {
    int64_t position; /* among the ends of the rank that gave the edge */
    int giver, rank;
    int neighbor, weight;
    int64_t outgoing;
};

struct edge_ends {
    struct edge_end *items; /* for free(), also after an error */
    int64_t count;
};

/* Collective, on a communicator that has no topology yet, and that no other thread can use.
 * Replaces the ends by those of this rank, ordered by giver and position. */
int edge_ends_exchange(struct comm *comm, struct edge_ends *ends);
