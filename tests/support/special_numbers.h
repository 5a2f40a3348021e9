/* Random bits of numbers, with many of those on which CPUs and GPUs disagree. */
#pragma once

#include "check.h"

/* Zeros, infinities, quiet and signalling NaNs, denormals, and numbers that tie, overflow or round.
 * As integers these include 0, 1, -1 and the extremes. */
static inline uint64_t special_number(int size, int exponent_bits)
{
    int digits = 8 * size - 1 - exponent_bits;
    uint64_t top = (UINT64_C(1) << exponent_bits) - 1, all = (UINT64_C(1) << digits) - 1;
    uint64_t exponents[] = {0,
                            0,
                            top,
                            1,
                            top - 1,
                            top / 2,
                            top / 2,
                            top / 4,
                            top / 2 + random_below(4),
                            random_next() & top};
    uint64_t fractions[] = {0, 0, 1, all, all / 2 + 1, random_next() & all, random_next() & all};
    return (random_next() & 1) << (8 * size - 1) |
           exponents[random_below(sizeof exponents / sizeof *exponents)] << digits |
           fractions[random_below(sizeof fractions / sizeof *fractions)];
}

/* Wider numbers are made of doubles, and those of 2 bytes are halves and bfloats in turn. */
static inline void fill_with_special_numbers(void *memory, size_t bytes, int number_size)
{
    int size = number_size < 8 ? number_size : 8;
    for (size_t at = 0; at + size <= bytes; at += size) {
        int exponent_bits = size == 8 ? 11 : size == 1 ? 4 : size == 4 || random_below(2) ? 8 : 5;
        uint64_t bits = special_number(size, exponent_bits);
        memcpy((char *)memory + at, &bits, size);
    }
}
