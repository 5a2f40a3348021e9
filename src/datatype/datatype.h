/* Datatypes: what the layers above need to move typed data. Sizes and offsets are 64-bit. */
#pragma once

#include "base/constants.h"
#include "base/object.h"

#include <sys/uio.h>

struct attribute;

struct datatype {
    struct object object;
    int64_t size; /* packed bytes in one element */
    int64_t lower_bound, extent;
    int64_t true_lower_bound, true_extent;
    /* Any number of elements is one run of bytes, in packed order, from true_lower_bound on. */
    bool contiguous;
    bool committed;
    struct attribute *attributes; /* kept by core/attribute.h */
};

/* The predefined type with this index, such as WEFT_BYTE. */
struct datatype *datatype_predefined(uint32_t index);

void datatype_destroy(struct datatype *type);

static inline void datatype_retain(struct datatype *type)
{
    type->object.references++;
}

static inline void datatype_release(struct datatype *type)
{
    if (UNLIKELY(--type->object.references == 0))
        datatype_destroy(type);
}

/* Where the data of a contiguous type begins. Integer arithmetic, as MPI_BOTTOM is a null pointer.
 */
static inline char *datatype_start(const struct datatype *type, const void *buffer)
{
    return (char *)((uintptr_t)buffer + (uintptr_t)type->true_lower_bound);
}

/* These four see a buffer as the stream of its packed bytes, and work on `size` of them from
 * `offset` on. Both may fall anywhere, also inside a basic element; the caller keeps them within
 * its count. They keep no state, so pieces may come in any order, and they cannot fail. */
void datatype_pack(const struct datatype *type, const void *buffer, int64_t offset, void *packed,
                   int64_t size);
void datatype_unpack(const struct datatype *type, void *buffer, int64_t offset, const void *packed,
                     int64_t size);
void datatype_copy(const struct datatype *from_type, const void *from,
                   const struct datatype *to_type, void *to, int64_t offset, int64_t size);

/* Lists at most `*count` runs of memory, sets `*count`, and returns how many bytes they cover. */
int64_t datatype_list(const struct datatype *type, const void *buffer, int64_t offset, int64_t size,
                      struct iovec *runs, int *count);
