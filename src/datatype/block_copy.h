/* The innermost loops of the packer: copying many blocks of one size. Addresses are integers, as
 * displacements may start from MPI_BOTTOM, which is a null pointer. */
#pragma once

#include "base/copy.h"

#include <assert.h>

/* Equally spaced addresses. */
struct strided_address {
    uintptr_t first, stride;
};

void blocks_copy(struct strided_address to, struct strided_address from, int64_t size,
                 int64_t count);

/* Between consecutive blocks at `packed` and blocks at displacements from `base`. */
void blocks_gather(uintptr_t packed, uintptr_t base, const int64_t *displacements, int64_t size,
                   int64_t count);
void blocks_scatter(uintptr_t packed, uintptr_t base, const int64_t *displacements, int64_t size,
                    int64_t count);

/* One block of at least one byte, without a call if it is short. */
static ALWAYS_INLINE void block_copy(uintptr_t to, uintptr_t from, size_t size)
{
    assert(size > 0);
    if (size > 64)
        memcpy((void *)to, (const void *)from, size);
    else if (size > 32)
        copy_both_ends(to, from, size, 32);
    else if (size >= 16)
        copy_both_ends(to, from, size, 16);
    else if (size >= 8)
        copy_both_ends(to, from, size, 8);
    else if (size >= 4)
        copy_both_ends(to, from, size, 4);
    else if (size >= 2)
        copy_both_ends(to, from, size, 2);
    else
        copy_both_ends(to, from, size, 1);
}
