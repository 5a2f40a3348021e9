/* Reading and writing, at any alignment, the numbers that C11 has no plain type for. */
#pragma once

#include "datatype/float16.h"

#include <float.h>
#include <math.h>
#include <string.h>

typedef __int128_t int128;
typedef __uint128_t uint128;

/* IEEE's 16-byte format. Where long double is another, that has 10 bytes and 6 of padding. */
#if LDBL_MANT_DIG == 113
typedef long double quad;
enum { LONG_DOUBLE_BYTES = 16 };
#else
typedef __float128 quad;
enum { LONG_DOUBLE_BYTES = 10 };
#endif

#define NUMBER_ACCESSORS(name, type, significant_bytes)                                            \
    static inline type load_##name(const char *from)                                               \
    {                                                                                              \
        type value;                                                                                \
        memcpy(&value, from, sizeof value);                                                        \
        return value;                                                                              \
    }                                                                                              \
    static inline void store_##name(char *to, type value)                                          \
    {                                                                                              \
        memcpy(to, &value, significant_bytes);                                                     \
        memset(to + (significant_bytes), 0, sizeof value - (significant_bytes));                   \
    }

NUMBER_ACCESSORS(int16, int16_t, 2)
NUMBER_ACCESSORS(int32, int32_t, 4)
NUMBER_ACCESSORS(int64, int64_t, 8)
NUMBER_ACCESSORS(int128, int128, 16)
NUMBER_ACCESSORS(uint16, uint16_t, 2)
NUMBER_ACCESSORS(uint32, uint32_t, 4)
NUMBER_ACCESSORS(uint64, uint64_t, 8)
NUMBER_ACCESSORS(uint128, uint128, 16)
NUMBER_ACCESSORS(float, float, 4)
NUMBER_ACCESSORS(double, double, 8)
NUMBER_ACCESSORS(long_double, long double, LONG_DOUBLE_BYTES)
NUMBER_ACCESSORS(quad, quad, 16)

static inline float load_half(const char *from)
{
    return float_of_half(load_uint16(from));
}

static inline void store_half(char *to, float value)
{
    store_uint16(to, half_of_float(value));
}
