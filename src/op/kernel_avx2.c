/* The vector kernels for AVX2. */
#if defined(__x86_64__)
#include <immintrin.h>

#define VECTOR_BYTES 32
#define VECTOR_TARGET TARGET_AVX2
#define VECTOR_LOOKUP op_kernel_avx2
#define VECTOR_WIDEN(halves, part)                                                                 \
    _mm256_cvtph_ps(_mm256_extracti128_si256((__m256i)(halves), part))
#define NARROW(floats) _mm256_cvtps_ph((__m256)(floats), _MM_FROUND_TO_NEAREST_INT)
#define VECTOR_NARROW(low, high) _mm256_set_m128i(NARROW(high), NARROW(low))
#define VECTOR_PERMUTE(vector, pattern) _mm256_permute_ps((__m256)(vector), pattern)
#define VECTOR_ANY(mask) _mm256_movemask_epi8((__m256i)(mask))
#include "op/kernel_vector.h"
#endif
