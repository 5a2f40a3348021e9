/* The kernels that work on one element at a time. Each exists once, so its bits never vary. */
#include "datatype/load_store.h"
#include "op/kernel.h"

#define KERNEL(name, number, type, bytes, expression)                                              \
    static void name##_##number(const char *left, const char *right, char *result, size_t size)    \
    {                                                                                              \
        for (size_t at = 0; at < size; at += (bytes)) {                                            \
            type a = load_##number(left + at), b = load_##number(right + at);                      \
            store_##number(result + at, expression);                                               \
        }                                                                                          \
    }

/* Of two NaNs the CPU keeps the one that the compiler happened to put first, so this chooses.
 * Adding a NaN to itself makes it quiet. */
#define FIRST_NAN(a, otherwise) (UNLIKELY(isnan(a)) ? (a) + (a) : (otherwise))

/* A NaN in any operand shows in the real part, so the loop tests only that. */
#define COMPLEX_PRODUCT(number, type, bytes)                                                       \
    static COLD bool store_first_nan_##number(const char *left, const char *right, char *result)   \
    {                                                                                              \
        type a = load_##number(left), b = load_##number(left + (bytes));                           \
        type c = load_##number(right), d = load_##number(right + (bytes));                         \
        type nan = FIRST_NAN(a, FIRST_NAN(b, FIRST_NAN(c, d + d)));                                \
        for (int part = 0; isnan(nan) && part < 2; part++)                                         \
            store_##number(part ? result + (bytes) : result, nan);                                 \
        return isnan(nan);                                                                         \
    }                                                                                              \
    static void complex_prod_##number(const char *left, const char *right, char *result,           \
                                      size_t size)                                                 \
    {                                                                                              \
        for (size_t at = 0; at < size; at += 2 * (size_t)(bytes)) {                                \
            type a = load_##number(left + at), b = load_##number(left + at + (bytes));             \
            type c = load_##number(right + at), d = load_##number(right + at + (bytes));           \
            type real = (a * c) - (b * d), imaginary = (a * d) + (b * c);                          \
            if (UNLIKELY(isnan(real)) &&                                                           \
                store_first_nan_##number(left + at, right + at, result + at))                      \
                continue;                                                                          \
            store_##number(result + at, real);                                                     \
            store_##number(result + at + (bytes), imaginary);                                      \
        }                                                                                          \
    }

#define REAL_KERNELS(number, type, bytes)                                                          \
    KERNEL(sum, number, type, bytes, a + b)                                                        \
    KERNEL(prod, number, type, bytes, (a) * (b))                                                   \
    KERNEL(min, number, type, bytes, b < a ? b : a)                                                \
    KERNEL(max, number, type, bytes, b > a ? b : a)                                                \
    COMPLEX_PRODUCT(number, type, bytes)

REAL_KERNELS(long_double, long double, 16)
REAL_KERNELS(quad, quad, 16)
KERNEL(sum, half, float, 2, FIRST_NAN(a, a + b))
KERNEL(prod, half, float, 2, FIRST_NAN(a, (a) * (b)))
COMPLEX_PRODUCT(half, float, 2)
COMPLEX_PRODUCT(float, float, 4)
COMPLEX_PRODUCT(double, double, 8)
KERNEL(sum, uint128, uint128, 16, a + b)
KERNEL(prod, uint128, uint128, 16, (a) * (b))
KERNEL(min, int128, int128, 16, b < a ? b : a)
KERNEL(max, int128, int128, 16, b > a ? b : a)
KERNEL(land, uint128, uint128, 16, a != 0 && b != 0)
KERNEL(lor, uint128, uint128, 16, a != 0 || b != 0)
KERNEL(lxor, uint128, uint128, 16, (a != 0) != (b != 0))
KERNEL(band, uint128, uint128, 16, (a) & (b))
KERNEL(bor, uint128, uint128, 16, a | b)
KERNEL(bxor, uint128, uint128, 16, a ^ b)

/* Rows are in the order of enum op_arithmetic. */
#define REAL_ROW(number)                                                                           \
    {                                                                                              \
        sum_##number, prod_##number, min_##number,                                                 \
            max_##number, [ARITHMETIC_COMPLEX_PROD] = complex_prod_##number                        \
    }

op_kernel *op_kernel_scalar(enum op_arithmetic arithmetic, enum number_format format)
{
    static op_kernel *const kernels[NUMBER_FORMATS][ARITHMETICS] = {
        [NUMBER_INT128] = {sum_uint128, prod_uint128, min_int128, max_int128, land_uint128,
                           lor_uint128, lxor_uint128, band_uint128, bor_uint128, bxor_uint128},
        [NUMBER_HALF] = {sum_half, prod_half, [ARITHMETIC_COMPLEX_PROD] = complex_prod_half},
        [NUMBER_FLOAT] = {[ARITHMETIC_COMPLEX_PROD] = complex_prod_float},
        [NUMBER_DOUBLE] = {[ARITHMETIC_COMPLEX_PROD] = complex_prod_double},
        [NUMBER_LONG_DOUBLE] = REAL_ROW(long_double),
        [NUMBER_QUAD] = REAL_ROW(quad),
    };
    return kernels[format][arithmetic];
}
