/* One checked operation on a member's memory. A put is a replacement that need not be atomic, and a
 * get is likewise a fetch with no op. */
#pragma once

#include "op/op.h"
#include "p2p/request.h"
#include "rma/window.h"

enum { COMPARAND_LIMIT = 16 }; /* bytes */

struct typed_buffer {
    void *start;
    struct datatype *type; /* NULL if the operation has no such buffer */
};

struct access {
    struct member *member;
    int64_t offset;        /* of the target buffer from the member's base, in bytes */
    struct datatype *type; /* of the target buffer */
    int64_t size;          /* packed bytes; more than 0 */
    struct typed_buffer source, result;
    uint32_t op; /* its index */
    bool atomic;
    const void *comparand; /* for a compare-and-swap */
};

/* A dynamic window's base is a null pointer. */
static inline void *member_address(const struct member *member, int64_t offset)
{
    return (void *)((uintptr_t)member->base + (uintptr_t)offset);
}

/* The most bytes up to `limit` that end at the end of a basic element. */
static inline int64_t whole_elements(const struct datatype *type, int64_t limit)
{
    return limit - limit % (type->basic ? type->basic->size : 2 * COMPARAND_LIMIT);
}
