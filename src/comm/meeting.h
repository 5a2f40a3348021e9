/* Where processes exchange messages before they have a communicator of their own. */
#pragma once

#include "objects/comm.h"

struct meeting {
    struct comm *comm; /* whose internal channel carries the messages */
    int tag;
    uint64_t check; /* equal on all who mean to meet; the tag is too short to make sure of that */
    struct comm parentless;
};

static inline void meeting_on(struct meeting *meeting, struct comm *comm, int tag)
{
    *meeting = (struct meeting){.comm = comm, .tag = tag};
}

/* On the reserved context, with the group's ranks. The group must outlast the meeting. */
void meeting_without_parent(struct meeting *meeting, struct group *group, const char *stringtag);

/* Sends to one rank while it receives exactly `in_size` bytes from another. */
int meeting_exchange(struct meeting *meeting, const void *out, size_t out_size, int destination,
                     void *in, size_t in_size, int source);

/* Makes a communicator for a group, all of whose members, and only they, come to the meeting. */
int meeting_make_comm(struct meeting *meeting, struct group *group, struct errhandler *errhandler,
                      struct comm **comm);

/* The checks that the calls which make a communicator from groups have in common. */
int check_parentless_arguments(const struct group *group, const char *stringtag,
                               const struct errhandler *errhandler);
