/* The RDMA operations of one origin on one target.
 *
 * They go to their rails in order, and wait in the route while a rail is busy. They finish in any
 * order, and are retired in order. A put or get that cannot be done by RDMA becomes a message
 * (large_transfer.c). An atomic that fails after its rail has taken it may have been applied, so
 * that ends the job. Errors go to the target's next completing call. */
#pragma once

#include "rma/route.h"

enum rma_outcome {
    OUTCOME_PENDING,
    OUTCOME_DONE,
    OUTCOME_FAILED,
    OUTCOME_UNSENT, /* an atomic that its rail did not take, and that the caller must send itself */
};

/* These four go by the route's lock rail, and set `*outcome` in the end. */

/* `result`, which may be NULL, gets `atomic.size` bytes. */
int rma_rdma_update_data(struct rma_route *route, struct weft_atomic atomic, void *result,
                         enum rma_outcome *outcome);

/* Completing the target does not wait for these. Without `previous`, an update counts as done once
 * the rail has taken it. A write that fails may have been applied. */
int rma_rdma_update_lock_word(struct rma_route *route, struct weft_atomic atomic,
                              uint64_t *previous, enum rma_outcome *outcome);
int rma_rdma_write_lock_word(struct rma_route *route, size_t offset, uint64_t value,
                             enum rma_outcome *outcome);
int rma_rdma_read_lock_block(struct rma_route *route, struct rma_lock_block *copy, size_t size,
                             enum rma_outcome *outcome);

/* The request completes once the operations so far need their local buffers no more. */
int rma_rdma_add_request(struct rma_route *route, struct request *request);

/* Makes the next wait last until the operations so far have taken effect. */
int rma_rdma_start_flush(struct rma_route *route);

/* Makes the next wait last until the updates of lock words so far are done too. */
void rma_rdma_await_lock_words(struct rma_route *route);

/* Waits for the gets, atomics, flushes and uncopied puts so far. */
void rma_rdma_wait(struct rma_route *route);

/* Waits for every operation, so that the route can be freed. */
void rma_rdma_drain(struct rma_route *route);

/* Whether a flush would have nothing to do. */
bool rma_rdma_is_flushed(const struct rma_route *route);

/* Whether an operation that can change anything is unfinished. */
bool rma_rdma_is_under_way(const struct rma_route *route);

/* For a target whose endpoints have been disconnected. */
void rma_rdma_abandon(struct rma_route *route, int error);
