/* Cutting a put or get into RDMA operations, and spreading those over the route's rails. Short or
 * scattered local data passes through the window's bounce buffer, and other data is registered
 * where it lies. */
#pragma once

#include "rma/route.h"

/* `size` packed bytes from `from` on of a target buffer, and as many from `local_from` on here. */
struct rma_transfer {
    bool is_put;
    bool copies; /* through the bounce buffer, so that a put's data may be reused on return */
    struct rma_buffer local;
    int64_t local_from;
    const struct datatype *type;
    int64_t offset, from, size;
};

/* The route has data keys. Waits while the window has too much under way. */
int rma_rdma_transfer(struct rma_route *route, const struct rma_transfer *transfer);

/* Whether registering the buffer where it lies beats copying it. */
bool rma_is_worth_registering(const struct weft_endpoint *rail, const void *start, int64_t size,
                              bool is_put);
