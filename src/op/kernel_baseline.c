/* The vector kernels for the instructions that every CPU of the architecture has. */
#define VECTOR_BYTES 16
#define VECTOR_TARGET
#define VECTOR_LOOKUP op_kernel_baseline
#include "op/kernel_vector.h"
