/* The two 16-bit formats of reals: IEEE's half, and bfloat16, which is the upper half of a float.
 * Narrowing rounds to the nearest, or to even, and keeps the upper bits of a NaN. A float has
 * digits enough that a sum or product of two such numbers, rounded first to a float, is rounded
 * correctly. */
#pragma once

#include "base/compiler.h"

enum { SIGN_OF_16 = 0x8000, MAGNITUDE_OF_16 = 0x7fff };
enum { HALF_INFINITY = 0x7c00, HALF_NAN = 0x7e00, HALF_ONE_DIGIT = 1 << 10 };
enum { BFLOAT_INFINITY = 0x7f80, BFLOAT_NAN = 0x7fc0 };
enum { FLOAT_INFINITY = 0x7f800000, FLOAT_DIGITS = 23 };

/* What a float's bits have more than a half's: digits, and bias in the exponent. */
enum { FLOAT_EXTRA_DIGITS = 13, FLOAT_EXTRA_BIAS = (127 - 15) << FLOAT_DIGITS };

static inline uint32_t bits_of_float(float value)
{
    uint32_t bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_of_bits(uint32_t bits)
{
    float value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

/* For numbers or vectors of them. A carry out of a real's digits goes into its exponent. */
#define SHIFT_ROUNDED(bits, count)                                                                 \
    (((bits) + ((1U << ((count)-1)) - 1) + ((bits) >> (count)&1)) >> (count))

static inline float float_of_half(uint16_t half)
{
    uint32_t magnitude = half & MAGNITUDE_OF_16, bits = magnitude << FLOAT_EXTRA_DIGITS;
    if (UNLIKELY(magnitude >= HALF_INFINITY))
        bits |= FLOAT_INFINITY;
    else if (magnitude < HALF_ONE_DIGIT)
        bits = bits_of_float((float)magnitude * 0x1p-24F);
    else
        bits += FLOAT_EXTRA_BIAS;
    return float_of_bits(bits | (uint32_t)(half & SIGN_OF_16) << 16);
}

static inline uint16_t half_of_float(float value)
{
    uint32_t magnitude = bits_of_float(value) & INT32_MAX, half = HALF_INFINITY;
    if (magnitude < bits_of_float(0x1p-14F)) {
        uint32_t digits = magnitude % (1U << FLOAT_DIGITS) | 1U << FLOAT_DIGITS;
        uint32_t dropped = MIN(126 - (magnitude >> FLOAT_DIGITS), 31U);
        half = SHIFT_ROUNDED(digits, dropped);
    } else if (magnitude < bits_of_float(0x1p16F)) {
        half = SHIFT_ROUNDED(magnitude - FLOAT_EXTRA_BIAS, FLOAT_EXTRA_DIGITS);
    } else if (magnitude > FLOAT_INFINITY) {
        half = HALF_NAN | (magnitude >> FLOAT_EXTRA_DIGITS) % HALF_ONE_DIGIT;
    }
    return (uint16_t)(half | (bits_of_float(value) >> 16 & SIGN_OF_16));
}

static inline float float_of_bfloat(uint16_t bfloat)
{
    return float_of_bits((uint32_t)bfloat << 16);
}

static inline uint16_t bfloat_of_float(float value)
{
    uint32_t bits = bits_of_float(value);
    return (uint16_t)((bits & INT32_MAX) > FLOAT_INFINITY ? bits >> 16 | BFLOAT_NAN
                                                          : SHIFT_ROUNDED(bits, 16));
}
