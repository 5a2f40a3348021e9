/* Every kernel for halves and bfloats, against exact arithmetic and a search for the nearest
 * number. Each of the 65,536 numbers meets random ones, on both sides. */
#include "op/kernel.h"
#include "special_numbers.h"

#include <math.h>

enum { NUMBERS = 1 << 16, SIGN = 0x8000 };

static int digits, infinity, quiet;
static double magnitudes[SIGN]; /* that of infinity is the next power of two, as rounding has it */

static void describe_format(int exponent_bits)
{
    digits = 15 - exponent_bits;
    infinity = SIGN - (1 << digits);
    quiet = 1 << (digits - 1);
    int bias = (1 << (exponent_bits - 1)) - 1;
    for (int bits = 0; bits <= infinity; bits++) {
        int exponent = bits >> digits, fraction = bits % (1 << digits);
        magnitudes[bits] =
            ldexp(fraction + (exponent ? 1 << digits : 0), MAX(exponent, 1) - bias - digits);
    }
}

static double value_of(int bits)
{
    int magnitude = bits % SIGN;
    double value = magnitude > infinity    ? NAN
                   : magnitude == infinity ? INFINITY
                                           : magnitudes[magnitude];
    return bits & SIGN ? -value : value;
}

static int nearest_to(double value)
{
    int below = 0;
    for (int step = SIGN / 2; step; step /= 2)
        if (below + step <= infinity && magnitudes[below + step] <= fabs(value))
            below += step;
    if (below < infinity) {
        double middle = (magnitudes[below] + magnitudes[below + 1]) / 2;
        below += fabs(value) > middle || (fabs(value) == middle && below % 2);
    }
    return below | (signbit(value) ? SIGN : 0);
}

/* A double rounds only a sum whose smaller term is far too small to matter. */
static int model(enum op_arithmetic arithmetic, int left, int right)
{
    double a = value_of(left), b = value_of(right);
    if (arithmetic == ARITHMETIC_MIN || arithmetic == ARITHMETIC_MAX)
        return (arithmetic == ARITHMETIC_MIN ? b < a : b > a) ? right : left;
    if (isnan(a) || isnan(b))
        return (isnan(a) ? left : right) | quiet;
    double result = arithmetic == ARITHMETIC_SUM ? a + b : a * b;
    return isnan(result) ? infinity | quiet | (signbit(result) ? SIGN : 0) : nearest_to(result);
}

static void check_arithmetic(enum op_arithmetic arithmetic, enum number_format format)
{
    static uint16_t left[2 * NUMBERS], right[2 * NUMBERS], expected[2 * NUMBERS],
        result[2 * NUMBERS];
    for (int at = 0; at < 2 * NUMBERS; at++) {
        uint16_t other = (uint16_t)(random_below(3) ? special_number(2, 15 - digits)
                                                    : (uint64_t)at ^ (random_next() & 0x8fff));
        left[at] = at < NUMBERS ? (uint16_t)at : other;
        right[at] = at < NUMBERS ? other : (uint16_t)at;
        expected[at] = (uint16_t)model(arithmetic, left[at], right[at]);
    }
    op_kernel *kernels[4] = {op_kernel_scalar(arithmetic, format),
                             op_kernel_baseline(arithmetic, format)};
    CHECK(kernels[0] || kernels[1]);
#if defined(__x86_64__)
    kernels[2] = vector_unit_widest() >= VECTORS_AVX2 ? op_kernel_avx2(arithmetic, format) : NULL;
    kernels[3] =
        vector_unit_widest() >= VECTORS_AVX512 ? op_kernel_avx512(arithmetic, format) : NULL;
#endif
    for (size_t unit = 0; unit < COUNT_OF(kernels); unit++) {
        if (!kernels[unit])
            continue;
        kernels[unit]((char *)left, (char *)right, (char *)result, sizeof result);
        for (int at = 0; at < 2 * NUMBERS; at++)
            if (result[at] != expected[at])
                CHECK_FAIL("kernel %zu for arithmetic %d makes %#x of %#x and %#x, not %#x", unit,
                           arithmetic, result[at], left[at], right[at], expected[at]);
    }
}

int main(void)
{
    for (int format = NUMBER_HALF; format <= NUMBER_BFLOAT; format++) {
        describe_format(format == NUMBER_HALF ? 5 : 8);
        for (int arithmetic = ARITHMETIC_SUM; arithmetic <= ARITHMETIC_MAX; arithmetic++)
            check_arithmetic(arithmetic, format);
    }
    return 0;
}
