/* The target's side of a window with memory on a device, where a handler can only queue work.
 *
 * Each operation is a *job*. A window's jobs take effect in the order of arrival, which keeps
 * accumulates atomic and ordered, and they reply in that order. An origin's signals are stored
 * until its jobs have ended (early_frames.h), so no epoch closes before them. */
#pragma once

#include "rma/protocol.h"

/* For a well-formed OPERATION or flush, or a LARGE accumulate, whose header has no size. */
int rma_device_add_job(struct window *window, struct rma_peer *origin, struct weft_peer *peer,
                       const struct rma_operation_header *header, struct datatype *type,
                       const char *data, size_t size);

/* Tells the origin, once, that its accesses reach a device, and how to map the memory if it can. */
int rma_device_announce(struct window *window, struct rma_peer *origin, struct weft_peer *peer);

/* Passes on the origin's `in.device_error`, ahead of a reply. */
COLD int rma_device_send_error(struct window *window, struct rma_peer *origin,
                               struct weft_peer *peer);

static inline bool rma_has_device_jobs(const struct window *window)
{
    return !list_is_empty(&window->jobs.running);
}
