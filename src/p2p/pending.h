/* The sends and receives that have not met their partner, found and described for reports. All of
 * this searches whole queues, so it is for ranks that have been waiting. */
#pragma once

#include "core/needs.h"
#include "core/request.h"

struct pending {
    struct request *request; /* has comm, rank, tag and channel */
    int64_t send_size;       /* -1 for a receive */
};

/* `visit` must leave the queues as they are. */
void pending_for_each(void (*visit)(struct pending pending, void *context), void *context);

/* A message on the program's own channel, and any that nearly is that. */
void pending_describe_message(const struct comm *comm, int source, int tag, struct needs *needs);

/* Requests that the program can name. Some may be NULL, or finished. */
void pending_describe_requests(struct request *const *requests, int count, struct needs *needs);

/* For a wait that has no describer: the pending collectives or else the program's messages. */
void pending_describe_any(struct needs *needs);

/* Set by coll. */
extern struct collective_describers {
    void (*part)(const struct request *part, struct needs *needs);
    void (*without_messages)(const struct comm *comm, struct needs *needs);
} collective_describers;
