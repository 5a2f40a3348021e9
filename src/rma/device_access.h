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

/* One test for several buffers, without the addition of `is_on_device`: an address below 0 may
 * borrow the device's bit, but then has the next one. The device's ways take host buffers too, so
 * it does no harm that this says yes for some, and for a buffer that the operation ignores. */
static ALWAYS_INLINE bool rma_may_be_on_device(const void *one, const void *other,
                                               const void *third)
{
    return ((uintptr_t)one | (uintptr_t)other | (uintptr_t)third) & (uintptr_t)3
                                                                        << (DEVICE_BIT - 1);
}

static ALWAYS_INLINE bool rma_involves_device(const struct rma_access *access)
{
    return access->target->has_device_memory ||
           rma_may_be_on_device(access->source.start, access->result.start, access->comparand);
}

/* Whether loads and stores do all. A mapped window has no memory on a device. */
static ALWAYS_INLINE bool rma_is_direct(const struct window *window,
                                        const struct rma_access *access)
{
    const struct rma_peer *target = access->target;
    return (LIKELY(window->control) || (target->reachable && !target->has_device_memory)) &&
           LIKELY(!rma_may_be_on_device(access->source.start, access->result.start,
                                        access->comparand));
}

/* The request, which may be NULL, completes unless this fails. */
int rma_device_access(struct window *window, const struct rma_access *access,
                      struct request *request);

/* As direct_access, for an origin that has a buffer on a device. */
int rma_direct_access_from_device(struct window *window, const struct rma_access *access);

/* The data of a target's SIGNAL_ON_DEVICE. */
void rma_device_handle_announcement(struct rma_peer *target, const void *data, size_t size);
