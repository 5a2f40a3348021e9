/* The entry point of reduce.ptx. */
#include "base/compiler.h"

#pragma clang force_cuda_host_device begin
#include "accelerator/kernels/reduce.h"
#pragma clang force_cuda_host_device end

extern "C" __attribute__((global)) void weft_reduce(const struct reduce_arguments arguments)
{
    reduce_thread(&arguments, THREAD_IN_GRID);
}
