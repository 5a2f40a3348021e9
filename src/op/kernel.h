/* The host's kernels for the predefined ops. A kernel sets result[i] = left[i] op right[i] over
 * `size` bytes. Its buffers need no alignment, and `result` may be either operand. All kernels for
 * one op and format give the same bits, NaNs and zeros included. */
#pragma once

#include "datatype/datatype.h"
#include "datatype/vector_unit.h"
#include "op/arithmetic.h"

typedef void op_kernel(const char *left, const char *right, char *result, size_t size);

enum { WIDE_FROM = 128 }; /* bytes; below that, waking the wide vector units does not pay */

/* These return NULL for what their instructions cannot do. */
op_kernel *op_kernel_baseline(enum op_arithmetic arithmetic, enum number_format format);
#if defined(__x86_64__)
op_kernel *op_kernel_avx2(enum op_arithmetic arithmetic, enum number_format format);
op_kernel *op_kernel_avx512(enum op_arithmetic arithmetic, enum number_format format);
#endif

/* For all that may lack a vector kernel: complex products, numbers of 16 bytes, and some ops on
 * halves.
 */
op_kernel *op_kernel_scalar(enum op_arithmetic arithmetic, enum number_format format);

/* MINLOC or MAXLOC on `count` pairs, laid out either as `pair` says or packed. Padding is neither
 * read nor written. */
void op_kernel_minloc_maxloc(const struct datatype *pair, bool minimum, bool packed,
                             const char *left, const char *right, char *result, int64_t count);
