/* The vector kernels, written once for every width. The file that includes this defines
 * VECTOR_BYTES, VECTOR_TARGET (attributes for its instructions) and VECTOR_LOOKUP (the name of
 * its function in kernel.h). If it has instructions that convert half a vector of halves to a
 * vector of floats and back, it defines VECTOR_WIDEN and VECTOR_NARROW as well. For complex
 * products it defines VECTOR_PERMUTE (of the words in each 16 bytes) and VECTOR_ANY (lane of a
 * mask). */
#include "datatype/float16.h"
#include "op/kernel.h"

#include <string.h>

typedef char bytes __attribute__((vector_size(VECTOR_BYTES)));
typedef char unaligned_bytes __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
#define VECTOR_AT(address) (*(unaligned_bytes *)(address))

/* Comparing vectors gives a mask: all ones in the lanes where it holds. */
#define SELECT(mask, yes, no) (((bytes)(mask) & (bytes)(yes)) | (~(bytes)(mask) & (bytes)(no)))

/* Of two NaNs the CPU keeps the one that the compiler happened to put first. Replacing the right
 * operand by zero beside a NaN on the left makes that choice for it. */
#define BESIDE(a, b) (vector)((bytes)((a) == (a)) & (bytes)(b))

/* The stores between the first and the last vector are aligned, and overlap those two. As the
 * result may be an operand, the two are computed first and stored last. Fewer elements than fill a
 * vector go through the same expression, one at a time. */
#define KERNEL(name, type, expression)                                                             \
    VECTOR_TARGET static ALWAYS_INLINE bytes name##_of(bytes left, bytes right)                    \
    {                                                                                              \
        typedef type vector __attribute__((vector_size(VECTOR_BYTES)));                            \
        vector a = (vector)left, b = (vector)right;                                                \
        return (bytes)(expression);                                                                \
    }                                                                                              \
    VECTOR_TARGET static void name(const char *left, const char *right, char *result, size_t size) \
    {                                                                                              \
        typedef type vector __attribute__((vector_size(VECTOR_BYTES)));                            \
        if (size < VECTOR_BYTES) {                                                                 \
            for (size_t at = 0; at < size; at += sizeof(type)) {                                   \
                type x, y;                                                                         \
                memcpy(&x, left + at, sizeof x);                                                   \
                memcpy(&y, right + at, sizeof y);                                                  \
                x = ((vector)name##_of((bytes)(vector){x}, (bytes)(vector){y}))[0];                \
                memcpy(result + at, &x, sizeof x);                                                 \
            }                                                                                      \
            return;                                                                                \
        }                                                                                          \
        size_t last = size - VECTOR_BYTES;                                                         \
        size_t at = VECTOR_BYTES - ((uintptr_t)result % VECTOR_BYTES & -sizeof(type));             \
        bytes head = name##_of(VECTOR_AT(left), VECTOR_AT(right));                                 \
        bytes tail = name##_of(VECTOR_AT(left + last), VECTOR_AT(right + last));                   \
        for (; at + VECTOR_BYTES < last; at += 2 * (size_t)VECTOR_BYTES) {                         \
            size_t next = at + VECTOR_BYTES;                                                       \
            bytes one = name##_of(VECTOR_AT(left + at), VECTOR_AT(right + at));                    \
            bytes other = name##_of(VECTOR_AT(left + next), VECTOR_AT(right + next));              \
            VECTOR_AT(result + at) = one;                                                          \
            VECTOR_AT(result + next) = other;                                                      \
        }                                                                                          \
        if (at < last)                                                                             \
            VECTOR_AT(result + at) = name##_of(VECTOR_AT(left + at), VECTOR_AT(right + at));       \
        VECTOR_AT(result) = head;                                                                  \
        VECTOR_AT(result + last) = tail;                                                           \
    }

#define ORDER_KERNELS(name, type)                                                                  \
    KERNEL(min_##name, type, SELECT(b < a, b, a))                                                  \
    KERNEL(max_##name, type, SELECT(b > a, b, a))

/* Unsigned arithmetic serves signed numbers too, and cannot overflow. */
#define INTEGER_KERNELS(bits)                                                                      \
    ORDER_KERNELS(int##bits, int##bits##_t)                                                        \
    ORDER_KERNELS(uint##bits, uint##bits##_t)                                                      \
    KERNEL(sum_##bits, uint##bits##_t, a + b)                                                      \
    KERNEL(prod_##bits, uint##bits##_t, (a) * (b))                                                 \
    KERNEL(land_##bits, uint##bits##_t, (a != 0) & (b != 0) & 1)                                   \
    KERNEL(lor_##bits, uint##bits##_t, ((a | b) != 0) & 1)                                         \
    KERNEL(lxor_##bits, uint##bits##_t, ((a != 0) ^ (b != 0)) & 1)                                 \
    KERNEL(band_##bits, uint##bits##_t, (a) & (b))                                                 \
    KERNEL(bor_##bits, uint##bits##_t, a | b)                                                      \
    KERNEL(bxor_##bits, uint##bits##_t, a ^ b)

#define REAL_KERNELS(type)                                                                         \
    ORDER_KERNELS(type, type)                                                                      \
    KERNEL(sum_##type, type, a + BESIDE(a, b))                                                     \
    KERNEL(prod_##type, type, (a) * (BESIDE(a, b)))

/* 16-bit reals that are no NaNs have the order of their magnitudes with their signs. */
#define MAGNITUDE(a) ((a)&MAGNITUDE_OF_16)
#define WITH_SIGN(a) ((MAGNITUDE(a) ^ ((a) >> 15)) - ((a) >> 15))
#define IS_LESS(a, b, infinity)                                                                    \
    ((WITH_SIGN(a) < WITH_SIGN(b)) & (MAGNITUDE(a) <= (infinity)) & (MAGNITUDE(b) <= (infinity)))
#define ORDER_KERNELS_OF_16(name, infinity)                                                        \
    KERNEL(min_##name, int16_t, SELECT(IS_LESS(b, a, infinity), b, a))                             \
    KERNEL(max_##name, int16_t, SELECT(IS_LESS(a, b, infinity), b, a))

typedef uint32_t words __attribute__((vector_size(VECTOR_BYTES)));

/* A word has two bfloats, and each becomes a float in place. A NaN that comes of them has no bits
 * that rounding would drop. */
#define BFLOAT_KERNEL(name)                                                                        \
    VECTOR_TARGET static ALWAYS_INLINE words name##_in_words(words a, words b)                     \
    {                                                                                              \
        words even = (words)name##_float_of((bytes)(a << 16), (bytes)(b << 16));                   \
        words odd = (words)name##_float_of((bytes)(a & 0xffff0000), (bytes)(b & 0xffff0000));      \
        return SHIFT_ROUNDED(even, 16) | SHIFT_ROUNDED(odd, 16) << 16;                             \
    }                                                                                              \
    KERNEL(name##_bfloat, uint16_t, name##_in_words((words)a, (words)b))

#define HALF_KERNEL(name)                                                                          \
    VECTOR_TARGET static ALWAYS_INLINE bytes name##_widened(bytes a, bytes b)                      \
    {                                                                                              \
        bytes low = name##_float_of((bytes)VECTOR_WIDEN(a, 0), (bytes)VECTOR_WIDEN(b, 0));         \
        bytes high = name##_float_of((bytes)VECTOR_WIDEN(a, 1), (bytes)VECTOR_WIDEN(b, 1));        \
        return (bytes)VECTOR_NARROW(low, high);                                                    \
    }                                                                                              \
    KERNEL(name##_half, uint16_t, name##_widened((bytes)a, (bytes)b))

/* The patterns copy each real part over its number, or each imaginary part, or swap the two. The
 * scalar kernel does the last numbers, and chooses among NaNs. */
#define COMPLEX_KERNEL(type, format, reals, imaginaries, swapped)                                  \
    VECTOR_TARGET static void complex_prod_##type(const char *left, const char *right,             \
                                                  char *result, size_t size)                       \
    {                                                                                              \
        typedef type vector __attribute__((vector_size(VECTOR_BYTES)));                            \
        op_kernel *scalar = op_kernel_scalar(ARITHMETIC_COMPLEX_PROD, format);                     \
        vector signs = {0};                                                                        \
        for (size_t lane = 0; lane < VECTOR_BYTES / sizeof(type); lane++)                          \
            signs[lane] = lane % 2 ? 0 : (type)-0.0;                                               \
        size_t at = 0;                                                                             \
        for (; at + VECTOR_BYTES <= size; at += VECTOR_BYTES) {                                    \
            bytes a = VECTOR_AT(left + at), b = VECTOR_AT(right + at);                             \
            vector crossed =                                                                       \
                (vector)VECTOR_PERMUTE(a, imaginaries) * (vector)VECTOR_PERMUTE(b, swapped);       \
            vector product = (vector)VECTOR_PERMUTE(a, reals) * (vector)b +                        \
                             (vector)((bytes)crossed ^ (bytes)signs);                              \
            if (UNLIKELY(VECTOR_ANY(product != product)))                                          \
                scalar(left + at, right + at, result + at, VECTOR_BYTES);                          \
            else                                                                                   \
                VECTOR_AT(result + at) = (bytes)product;                                           \
        }                                                                                          \
        scalar(left + at, right + at, result + at, size - at);                                     \
    }

INTEGER_KERNELS(8)
INTEGER_KERNELS(16)
INTEGER_KERNELS(32)
INTEGER_KERNELS(64)
REAL_KERNELS(float)
REAL_KERNELS(double)
ORDER_KERNELS_OF_16(half, HALF_INFINITY)
ORDER_KERNELS_OF_16(bfloat, BFLOAT_INFINITY)
BFLOAT_KERNEL(sum)
BFLOAT_KERNEL(prod)
#ifdef VECTOR_WIDEN
HALF_KERNEL(sum)
HALF_KERNEL(prod)
#else
#define sum_half NULL
#define prod_half NULL
#endif
#ifdef VECTOR_PERMUTE
COMPLEX_KERNEL(float, NUMBER_FLOAT, 0xa0, 0xf5, 0xb1)
COMPLEX_KERNEL(double, NUMBER_DOUBLE, 0x44, 0xee, 0x4e)
#else
#define complex_prod_float NULL
#define complex_prod_double NULL
#endif

/* Rows are in the order of enum op_arithmetic. */
#define INTEGER_ROW(sign, bits)                                                                    \
    {                                                                                              \
        sum_##bits, prod_##bits, min_##sign##bits, max_##sign##bits, land_##bits, lor_##bits,      \
            lxor_##bits, band_##bits, bor_##bits, bxor_##bits                                      \
    }

op_kernel *VECTOR_LOOKUP(enum op_arithmetic arithmetic, enum number_format format)
{
    static op_kernel *const kernels[NUMBER_FORMATS][ARITHMETICS] = {
        [NUMBER_INT8] = INTEGER_ROW(int, 8),
        [NUMBER_INT16] = INTEGER_ROW(int, 16),
        [NUMBER_INT32] = INTEGER_ROW(int, 32),
        [NUMBER_INT64] = INTEGER_ROW(int, 64),
        [NUMBER_UINT8] = INTEGER_ROW(uint, 8),
        [NUMBER_UINT16] = INTEGER_ROW(uint, 16),
        [NUMBER_UINT32] = INTEGER_ROW(uint, 32),
        [NUMBER_UINT64] = INTEGER_ROW(uint, 64),
        [NUMBER_HALF] = {sum_half, prod_half, min_half, max_half},
        [NUMBER_BFLOAT] = {sum_bfloat, prod_bfloat, min_bfloat, max_bfloat},
        [NUMBER_FLOAT] = {sum_float, prod_float, min_float,
                          max_float, [ARITHMETIC_COMPLEX_PROD] = complex_prod_float},
        [NUMBER_DOUBLE] = {sum_double, prod_double, min_double,
                           max_double, [ARITHMETIC_COMPLEX_PROD] = complex_prod_double},
    };
    return kernels[format][arithmetic];
}
