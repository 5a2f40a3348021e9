/* Which vector instructions the packing loops and the reduction kernels use. */
#pragma once

#include "base/compiler.h"

enum vector_unit { VECTORS_BASELINE, VECTORS_AVX2, VECTORS_AVX512 };

#if defined(__x86_64__)
#define TARGET_AVX2 __attribute__((target("avx2,f16c"))) /* no CPU has only the first */
#define TARGET_AVX512 __attribute__((target("avx512f,avx512bw,avx512dq,avx512vbmi2,bmi2,popcnt")))
#endif

static inline enum vector_unit vector_unit_widest(void)
{
#if defined(__x86_64__)
    /* The CPUs that have AVX-512 but not VBMI2 slow their clock after one such instruction, and the
     * program would pay for that. */
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("bmi2"))
        return VECTORS_AVX512;
    if (__builtin_cpu_supports("avx2"))
        return VECTORS_AVX2;
#endif
    return VECTORS_BASELINE;
}
