/* The sends and receives that have not met their partner, found and described for reports. All of
 * this searches whole queues, so it is for ranks that have been waiting. */
#pragma once

#include "p2p/request/request.h"
#include "p2p/wait_reason.h"

struct pending_operation {
    struct request *request; /* has comm, rank, tag and channel */
    int64_t send_size;       /* -1 for a receive */
};

/* `visit` must leave the queues as they are. */
void pending_for_each(void (*visit)(struct pending_operation pending, void *context),
                      void *context);

/* A message on the program's own channel, and any that nearly is that. */
void pending_describe_message(const struct comm *comm, int source, int tag,
                              struct wait_reason *reason);

/* Requests that the program can name. Some may be NULL, or finished. */
void pending_describe_requests(struct request *const *requests, int count,
                               struct wait_reason *reason);

/* For a wait that has no describer: the pending collectives or else the program's messages. */
void pending_describe_any(struct wait_reason *reason);

/* Set by coll. */
extern struct collective_describers {
    void (*part)(const struct request *part, struct wait_reason *reason);
    void (*without_messages)(const struct comm *comm, struct wait_reason *reason);
} collective_describers;
