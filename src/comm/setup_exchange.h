/* Point-to-point messages among processes that are creating a communicator, and cannot use a
 * collective on a parent for that. */
#pragma once

#include "objects/comm.h"

struct setup_exchange {
    struct comm *comm; /* whose internal channel carries the messages */
    int tag;
    uint64_t check; /* the same on all participants; the tag is too short to identify them */
    struct comm parentless;
};

static inline void setup_exchange_on(struct setup_exchange *exchange, struct comm *comm, int tag)
{
    *exchange = (struct setup_exchange){.comm = comm, .tag = tag};
}

/* Uses the reserved context and the group's ranks. The group must outlive the exchange. */
void setup_exchange_without_parent(struct setup_exchange *exchange, struct group *group,
                                   const char *stringtag);

/* Sends to one rank while it receives exactly `in_size` bytes from another. */
int setup_exchange_sendrecv(struct setup_exchange *exchange, const void *out, size_t out_size,
                            int destination, void *in, size_t in_size, int source);

/* The error for a message of another exchange that has the same tag. */
int setup_exchange_fail_tag_clash(void);
