#include "datatype/block_copy.h"

/* With a constant size, a copy is one load and one store. */
static ALWAYS_INLINE void copy_one(uintptr_t to, uintptr_t from, size_t size)
{
    if (__builtin_constant_p(size))
        memcpy((void *)to, (const void *)from, size);
    else
        block_copy(to, from, size);
}

/* Runs `loop(..., size)` in a version of its own for each of the sizes of basic types. */
#define SPECIALISE_FOR_SIZE(size, loop, ...)                                                       \
    switch (size) {                                                                                \
    case 1:                                                                                        \
        loop(__VA_ARGS__, 1);                                                                      \
        break;                                                                                     \
    case 2:                                                                                        \
        loop(__VA_ARGS__, 2);                                                                      \
        break;                                                                                     \
    case 4:                                                                                        \
        loop(__VA_ARGS__, 4);                                                                      \
        break;                                                                                     \
    case 8:                                                                                        \
        loop(__VA_ARGS__, 8);                                                                      \
        break;                                                                                     \
    case 16:                                                                                       \
        loop(__VA_ARGS__, 16);                                                                     \
        break;                                                                                     \
    default:                                                                                       \
        loop(__VA_ARGS__, size);                                                                   \
    }

static ALWAYS_INLINE void copy_strided(struct strided_address to, struct strided_address from,
                                       int64_t count, size_t size)
{
    for (; count >= 4; count -= 4) {
        copy_one(to.first, from.first, size);
        copy_one(to.first + to.stride, from.first + from.stride, size);
        copy_one(to.first + 2 * to.stride, from.first + 2 * from.stride, size);
        copy_one(to.first + 3 * to.stride, from.first + 3 * from.stride, size);
        to.first += 4 * to.stride;
        from.first += 4 * from.stride;
    }
    for (; count > 0; count--, to.first += to.stride, from.first += from.stride)
        copy_one(to.first, from.first, size);
}

void blocks_copy(struct strided_address to, struct strided_address from, int64_t size,
                 int64_t count)
{
    SPECIALISE_FOR_SIZE(size, copy_strided, to, from, count)
}

static ALWAYS_INLINE void copy_listed(bool gather, uintptr_t packed, uintptr_t base,
                                      const int64_t *displacements, int64_t count, size_t size)
{
    for (int64_t index = 0; index < count; index++, packed += size) {
        uintptr_t memory = base + displacements[index];
        copy_one(gather ? packed : memory, gather ? memory : packed, size);
    }
}

void blocks_gather(uintptr_t packed, uintptr_t base, const int64_t *displacements, int64_t size,
                   int64_t count)
{
    SPECIALISE_FOR_SIZE(size, copy_listed, true, packed, base, displacements, count)
}

void blocks_scatter(uintptr_t packed, uintptr_t base, const int64_t *displacements, int64_t size,
                    int64_t count)
{
    SPECIALISE_FOR_SIZE(size, copy_listed, false, packed, base, displacements, count)
}
