/* What an entry point does with each buffer once a driver may be loaded: it asks where the buffer
 * lies, and goes on with an address that says so (accelerator/address.h).
 *
 * These functions may wait for the device, and let go of any lock meanwhile. */
#pragma once

#include "accelerator/detect.h"
#include "datatype/datatype.h"

/* The kernels that the call needs even for contiguous data. */
enum kernel_need { NEEDS_NO_KERNEL, NEEDS_REDUCE, NEEDS_ALL_KERNELS };

struct classified {
    void *address;
    int error;
};

/* For `count` elements, or bytes if there is no type. */
COLD struct classified classify_buffer(const void *buffer, int64_t count,
                                       const struct datatype *type, enum kernel_need need);

/* For a block for each peer, as struct span_blocks describes them. */
struct block_arrays {
    int64_t length;
    const int64_t *counts, *displacements;
    const struct datatype *type;
    struct datatype *const *types;
};

COLD struct classified classify_blocks(const void *buffer, const struct block_arrays *blocks,
                                       enum kernel_need need);
