/* The vector kernels for AVX-512. */
#if defined(__x86_64__)
#include <immintrin.h>

#define VECTOR_BYTES 64
#define VECTOR_TARGET TARGET_AVX512
#define VECTOR_LOOKUP op_kernel_avx512
#define VECTOR_WIDEN(halves, part)                                                                 \
    _mm512_cvtph_ps(_mm512_extracti64x4_epi64((__m512i)(halves), part))
#define NARROW(floats) _mm512_cvtps_ph((__m512)(floats), _MM_FROUND_TO_NEAREST_INT)
#define VECTOR_NARROW(low, high)                                                                   \
    _mm512_inserti64x4(_mm512_castsi256_si512(NARROW(low)), NARROW(high), 1)
#define VECTOR_PERMUTE(vector, pattern) _mm512_permute_ps((__m512)(vector), pattern)
#define VECTOR_ANY(mask) _mm512_movepi8_mask((__m512i)(mask))
#include "op/kernel_vector.h"
#endif
