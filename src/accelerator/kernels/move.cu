/* The entry point of move.ptx. */
#include "base/compiler.h"

#pragma clang force_cuda_host_device begin
#include "accelerator/kernels/move.h"
#pragma clang force_cuda_host_device end

extern "C" __attribute__((global)) void weft_move(const struct move_arguments arguments)
{
    move_thread(&arguments, THREAD_IN_GRID);
}
