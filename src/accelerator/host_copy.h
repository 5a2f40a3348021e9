/* A copy on the host of a typed buffer, laid out as that is, for code that only a CPU can run. The
 * caller holds a lock and may wait. A buffer that is on the host stands for itself. */
#pragma once

#include "datatype/datatype.h"

struct host_copy {
    void *buffer; /* to use in place of the original */
    void *original, *mapping;
    size_t mapping_size;
    const struct datatype *type;
    int64_t size;
};

/* Without `load`, its contents are undefined. After an error, host_copy_end may still be called. */
int host_copy_begin(struct host_copy *copy, const void *original, int64_t count,
                    const struct datatype *type, bool load);

/* With `store`, the original gets the copy's data. */
int host_copy_end(struct host_copy *copy, bool store);
