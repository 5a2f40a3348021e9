/* One operation in a route's queue (rdma_queue.h), for the files that make them. */
#pragma once

#include "rma/rdma_queue.h"

enum { RDMA_BOUNCE_SIZE = 128 * KIB };

enum rdma_operation_kind { RDMA_PUT, RDMA_GET, RDMA_ATOMIC, RDMA_FLUSH, RDMA_MARKER };
enum rdma_operation_state { RDMA_UNPOSTED, RDMA_POSTED, RDMA_IN_MESSAGE, RDMA_FINISHED };

struct rdma_operation {
    struct list link;
    struct weft_completion completion;
    struct rma_route *route;
    struct rma_route_rail *rail;
    uint64_t number;
    enum rdma_operation_kind kind;
    enum rdma_operation_state state;
    bool has_failed;
    unsigned earlier_failed_flushes;
    bool uses_bounce, awaits_flush, is_on_lock_block, is_for_flush;

    struct weft_access access;
    struct registration *registration; /* of the program's buffer */
    struct weft_atomic atomic;
    uint64_t previous;

    struct rma_buffer result; /* for what arrives in the bounce buffer or in `previous` */
    int64_t result_from;
    enum rma_outcome *outcome;
    bool reports_posting; /* there, and not its end */
    struct request *request;
    struct request message;
};

/* Waits until the window may have another operation, with so much of its bounce buffer. */
int rdma_make_room(struct rma_route *route, size_t bounce_bytes);

int rdma_operation_create(struct rma_route *route, enum rdma_operation_kind kind,
                          struct rma_route_rail *rail, struct rdma_operation **made);

/* Takes the room that was made. Without a registration the operation fails when it is posted. */
void rdma_operation_use_bounce(struct rdma_operation *operation, size_t size);
void rdma_operation_set_result(struct rdma_operation *operation, struct rma_buffer result,
                               int64_t from);

/* An operation that has been created is either submitted or destroyed. */
void rdma_operation_submit(struct rdma_operation *operation);
void rdma_operation_destroy(struct rdma_operation *operation);
