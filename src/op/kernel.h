/* The arithmetic of the predefined ops. A kernel sets result[i] = left[i] op right[i] over `size`
 * bytes. Its buffers need no alignment, and `result` may be either operand. Integers wrap around.
 * All kernels for one op and format give the same bits, NaNs and zeros included. */
#pragma once

#include "datatype/datatype.h"

typedef void kernel_function(const char *left, const char *right, char *result, size_t size);

enum arithmetic {
    ARITHMETIC_SUM,
    ARITHMETIC_PROD,
    ARITHMETIC_MIN,
    ARITHMETIC_MAX,
    ARITHMETIC_LAND,
    ARITHMETIC_LOR,
    ARITHMETIC_LXOR,
    ARITHMETIC_BAND,
    ARITHMETIC_BOR,
    ARITHMETIC_BXOR,
    ARITHMETIC_COMPLEX_PROD,
    ARITHMETICS
};

/* These return NULL for what their instructions cannot do. */
kernel_function *kernel_baseline(enum arithmetic arithmetic, enum number_format format);
#if defined(__x86_64__)
kernel_function *kernel_avx2(enum arithmetic arithmetic, enum number_format format);
kernel_function *kernel_avx512(enum arithmetic arithmetic, enum number_format format);
#endif

/* For all that has no vector kernel: complex products, and numbers of 2 or 16 bytes. */
kernel_function *kernel_scalar(enum arithmetic arithmetic, enum number_format format);

/* MINLOC or MAXLOC on `count` pairs, laid out either as `pair` says or packed. */
void kernel_locate(const struct datatype *pair, bool minimum, bool packed, const char *left,
                   const char *right, char *result, int64_t count);
