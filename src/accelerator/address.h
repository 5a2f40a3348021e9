/* A buffer's kind of memory travels in its address. An entry point adds a tag to the address of a
 * device buffer (accelerator/classify.h), in bits that no address uses. So the kind survives all
 * address arithmetic, a test for it needs no load, and a CPU that touches such a buffer faults.
 *
 * Managed memory counts as a device's, and pinned memory as the host's. */
#pragma once

#include "base/compiler.h"

#if defined(__aarch64__)
enum { DEVICE_BIT = 55 }; /* the host's pointers may have anything in their top byte */
#else
enum { DEVICE_BIT = 62 };
#endif

enum { MIXED_BIT = 56, DEVICE_INDEX_SHIFT = 57, DEVICE_LIMIT = 32 };

/* A buffer's address may be below 0, if its type's lower bound is large. */
static ALWAYS_INLINE uintptr_t address_upper_bits(const void *address)
{
    return (uintptr_t)address + ((uintptr_t)1 << 53);
}

static ALWAYS_INLINE bool is_on_device(const void *address)
{
    return address_upper_bits(address) >> DEVICE_BIT & 1;
}

/* The rest of this file is for addresses that are on a device. */

/* Whether parts of the buffer lie in other memory than that device's, so that no kernel may run on
 * it. Only a type that lists addresses can do that. */
static inline bool is_mixed(const void *address)
{
    return address_upper_bits(address) >> MIXED_BIT & 1;
}

static inline unsigned device_index_of(const void *address)
{
    return (address_upper_bits(address) >> DEVICE_INDEX_SHIFT) % DEVICE_LIMIT;
}

static inline void *address_with_tag(uintptr_t address, unsigned device_index, bool mixed)
{
    return (void *)(address + ((uintptr_t)1 << DEVICE_BIT | (uintptr_t)mixed << MIXED_BIT |
                               (uintptr_t)device_index << DEVICE_INDEX_SHIFT));
}

/* The address that the program and the driver know. It also takes one on the host. */
static inline uintptr_t address_without_tag(const void *address)
{
    if (!is_on_device(address))
        return (uintptr_t)address;
    return (uintptr_t)address -
           (uintptr_t)address_with_tag(0, device_index_of(address), is_mixed(address));
}
