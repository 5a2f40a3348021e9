/* The copies that an origin has queued on a device, and that completing their target waits for. */
#pragma once

#include "accelerator/ipc.h"
#include "rma/access.h"

/* A put or get between the origin's buffer and `buffer`, which is the target's in this process.
 * Takes over `mapping`. That and the request may be NULL. The request completes unless this fails.
 */
int rma_device_start_copy(struct window *window, const struct rma_access *access, void *buffer,
                          struct ipc_mapping *mapping, struct request *request);

/* For a handler: stores `size` packed bytes from `from` on in a result buffer on a device. The
 * request, which may be NULL, completes unless this fails. */
int rma_device_deliver(struct rma_peer *target, struct rma_buffer result, int64_t from,
                       const void *data, int64_t size, struct request *request);

/* For a fetch whose last fragment has no data. The program may free the result buffer once the
 * request is complete, so that waits for the fragments that are still being stored. */
COLD void rma_device_fail_after_deliveries(struct rma_peer *target, const void *result,
                                           struct request *request, int error);

/* A failure at either end is also one of the target's requests, as any fragment may have met it. */
COLD void rma_device_note_error(struct rma_peer *target, int error);

/* Waits for all but the newest `spared` of the copies so far. */
void rma_device_await_older_copies(const struct rma_peer *target, uint64_t spared);

static inline void rma_device_await_copies(const struct rma_peer *target)
{
    if (UNLIKELY(!list_is_empty(&target->out.device_copies)))
        rma_device_await_older_copies(target, 0);
}
