/* The vector kernels for the instructions that every CPU of the architecture has. */
#define VECTOR_BYTES 16
#define VECTOR_TARGET
#define VECTOR_LOOKUP op_kernel_baseline
#if defined(__aarch64__)
#include <arm_neon.h>

#define VECTOR_WIDEN(halves, part)                                                                 \
    ((part) ? vcvt_high_f32_f16((float16x8_t)(halves))                                             \
            : vcvt_f32_f16(vget_low_f16((float16x8_t)(halves))))
#define VECTOR_NARROW(low, high)                                                                   \
    vcvt_high_f16_f32(vcvt_f16_f32((float32x4_t)(low)), (float32x4_t)(high))
#endif
#include "op/kernel_vector.h"
