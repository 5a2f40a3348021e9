/* What differs between the kernels' two targets. Their source is both C and CUDA: Clang compiles it
 * to the PTX in this folder (`make ptx`), and tests run it on the host.
 *
 * A kernel's threads share nothing, so each is a plain function of its number in the grid. */
#pragma once

#include "datatype/float16.h"

/* Up to 16 bytes, in registers. The first byte is the lowest. */
struct chunk {
    uint64_t low, high;
};

enum { CHUNK_BYTES = sizeof(struct chunk), BLOCK_THREADS = 256 };

#if defined(__CUDA_ARCH__)

#define UNROLLED _Pragma("unroll")
#define NOT_UNROLLED _Pragma("nounroll")

#define THREAD_IN_GRID                                                                             \
    ((uint64_t)__nvvm_read_ptx_sreg_ctaid_x() * BLOCK_THREADS + __nvvm_read_ptx_sreg_tid_x())

#define GLOBAL(type, address) (*(__attribute__((address_space(1))) type *)(address))
typedef uint64_t two_words __attribute__((ext_vector_type(2)));

/* `size` is a power of two, and the address is a multiple of it. */
static ALWAYS_INLINE struct chunk load_unit(uint64_t address, unsigned size)
{
    if (size == CHUNK_BYTES) {
        two_words words = GLOBAL(two_words, address);
        return {words.x, words.y};
    }
    return {size == 8   ? GLOBAL(uint64_t, address)
            : size == 4 ? GLOBAL(uint32_t, address)
            : size == 2 ? GLOBAL(uint16_t, address)
                        : GLOBAL(uint8_t, address),
            0};
}

static ALWAYS_INLINE void store_unit(uint64_t address, unsigned size, struct chunk data)
{
    if (size == CHUNK_BYTES)
        GLOBAL(two_words, address) = two_words{data.low, data.high};
    else if (size == 8)
        GLOBAL(uint64_t, address) = data.low;
    else if (size == 4)
        GLOBAL(uint32_t, address) = data.low;
    else if (size == 2)
        GLOBAL(uint16_t, address) = data.low;
    else
        GLOBAL(uint8_t, address) = data.low;
}

static ALWAYS_INLINE uint64_t multiply_high(uint64_t a, uint64_t b)
{
    return __nvvm_mulhi_ull(a, b);
}

/* These two may give any NaN for a NaN. */
static ALWAYS_INLINE float widen_half(uint16_t half)
{
    float value;
    __asm__("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
}

static ALWAYS_INLINE uint16_t narrow_to_half(float value)
{
    uint16_t half;
    __asm__("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
}

#else

#define UNROLLED
#define NOT_UNROLLED

/* Every load and store asks this where its bytes are. A test may define it first, to translate the
 * address, and to refuse one that is no multiple of the size, as a GPU does. */
#ifndef KERNEL_MEMORY
#define KERNEL_MEMORY(address, size, is_store) ((void *)(address))
#endif

static inline void copy_unit(void *to, const void *from, unsigned size)
{
    if (size == CHUNK_BYTES)
        __builtin_memcpy(to, from, CHUNK_BYTES);
    else if (size == 8)
        __builtin_memcpy(to, from, 8);
    else
        __builtin_memcpy(to, from, size % 8);
}

static inline struct chunk load_unit(uint64_t address, unsigned size)
{
    struct chunk data = {0, 0};
    copy_unit(&data, KERNEL_MEMORY(address, size, false), size);
    return data;
}

static inline void store_unit(uint64_t address, unsigned size, struct chunk data)
{
    copy_unit(KERNEL_MEMORY(address, size, true), &data, size);
}

static inline uint64_t multiply_high(uint64_t a, uint64_t b)
{
    return (uint64_t)((__uint128_t)a * b >> 64);
}

#define widen_half float_of_half
#define narrow_to_half half_of_float

#endif
