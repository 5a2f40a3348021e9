/* One put, get or accumulate whose arguments have been checked. A put is MPI_REPLACE without
 * atomicity, and a get is MPI_NO_OP without atomicity. */
#pragma once

#include "op/op.h"
#include "p2p/request/request.h"
#include "rma/window.h"

enum { COMPARAND_LIMIT = 16 }; /* bytes */

struct rma_buffer {
    void *start;
    struct datatype *type; /* NULL if the operation has no such buffer */
};

struct rma_access {
    struct rma_peer *target;
    int64_t offset;        /* of the target buffer from the target's base, in bytes */
    struct datatype *type; /* of the target buffer */
    int64_t size;          /* packed bytes; more than 0 */
    struct rma_buffer source, result;
    uint32_t op; /* its index */
    bool atomic;
    const void *comparand; /* for a compare-and-swap */
};

/* Of a put or a get. */
static inline struct rma_buffer rma_own_buffer(const struct rma_access *access)
{
    return access->source.type ? access->source : access->result;
}

static ALWAYS_INLINE bool rma_buffer_is_on_device(struct rma_buffer buffer)
{
    return buffer.type && is_on_device(buffer.start);
}

/* Whether any of the origin's buffers is on a device. */
static ALWAYS_INLINE bool rma_is_from_device(const struct rma_access *access)
{
    return rma_buffer_is_on_device(access->source) || rma_buffer_is_on_device(access->result) ||
           is_on_device(access->comparand);
}

/* A dynamic window's base is a null pointer. */
static inline void *rma_peer_address(const struct rma_peer *target, int64_t offset)
{
    return (void *)((uintptr_t)target->base + (uintptr_t)offset);
}

/* The most bytes up to `limit` that end at the end of a basic element. */
static inline int64_t whole_elements(const struct datatype *type, int64_t limit)
{
    return limit - limit % (type->basic ? type->basic->size : 2 * COMPARAND_LIMIT);
}
