/* The vector kernels for AVX-512. */
#if defined(__x86_64__)
#define VECTOR_BYTES 64
#define VECTOR_TARGET __attribute__((target("avx512f,avx512bw,avx512dq")))
#define VECTOR_LOOKUP op_kernel_avx512
#include "op/kernel_vector.h"
#endif
