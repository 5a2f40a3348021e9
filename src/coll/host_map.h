/* The host map: which of a communicator's ranks share a host. */
#pragma once

#include "base/compiler.h"

typedef int host_finder(const void *context, int rank);

/* It is the same on all ranks, apart from `local_ranks` and `local_size`. */
struct coll_host_map {
    host_finder *host_of;
    const void *context;
    int host_count;
    int *leaders;     /* each host's lowest rank, rising, and then the communicator's size */
    int *host_index;  /* into `leaders`, by the job's host number */
    int *local_ranks; /* the ranks of this host, rising */
    int local_size;
    bool consecutive; /* every host has one run of ranks */
    int subtree;      /* the largest power of two such that no host ends inside a run of so many */
};

/* For ranks on several hosts, which are numbered below `host_limit`. Gives NULL if each has only
 * one. The result is for free(). */
int coll_host_map_create(int rank, int size, int host_limit, host_finder *host_of,
                         const void *context, struct coll_host_map **host_map);
