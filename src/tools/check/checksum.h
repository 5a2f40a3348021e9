/* Noticing that the data in a buffer has changed. */
#pragma once

#include "accelerator/address.h"
#include "coll/span.h"

/* A device's memory is never read, and never counts as unmapped. So all that follows is only for
 * the host's. */
static inline bool span_is_on_host(const struct span *span)
{
    return !is_on_device((const void *)span->address);
}

/* Reads only the bytes that the type names. A change within one word always alters the result. */
uint64_t checksum_of(const struct span *span);

/* Whether all its pages exist. */
bool range_is_mapped(uintptr_t start, size_t size);

/* False if the program has given a long buffer back to the kernel, so that reading it would crash.
 */
bool span_is_mapped(const struct span *span);
