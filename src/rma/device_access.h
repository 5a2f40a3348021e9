/* Chooses the way of an operation that has a buffer on a device, at either end.
 *
 * | The target's memory is                  | A put or get                 | An accumulate      |
 * |-----------------------------------------|------------------------------|--------------------|
 * | the host's, and in this address space   | copies, and waits            | likewise           |
 * | on a device, and this rank's            | queues a copy                | is sent to itself  |
 * | on a device, and mapped by IPC          | queues a copy, from a device | is sent            |
 * | anywhere else                           | is sent                      | is sent            |
 *
 * What is sent goes in frames through the host (protocol.h), or if it is long in a point-to-point
 * message. So only a target's own jobs (device_target.h) ever accumulate into its device. */
#pragma once

#include "rma/access.h"

/* One test for all buffers. It may say yes for one that the operation ignores, which does no harm.
 */
static ALWAYS_INLINE bool rma_involves_device(const struct rma_access *access)
{
    uintptr_t bits = address_upper_bits(access->source.start) |
                     address_upper_bits(access->result.start) |
                     address_upper_bits(access->comparand);
    return access->target->has_device_memory || bits >> DEVICE_BIT & 1;
}

/* The request, which may be NULL, completes unless this fails. */
int rma_device_access(struct window *window, const struct rma_access *access,
                      struct request *request);

/* As direct_access, for an origin that has a buffer on a device. */
int rma_direct_access_from_device(struct window *window, const struct rma_access *access);

/* The data of a target's SIGNAL_ON_DEVICE. */
void rma_device_handle_announcement(struct rma_peer *target, const void *data, size_t size);
