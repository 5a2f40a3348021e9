/* MPICH's and Open MPI's extensions for GPUs. */
#include "api/calls.h"
#include "api/entry.h"

/* Programs ask before they pass memory that is on a GPU, and often before they load its driver. So
 * the answer does not depend on that, and is the same on all ranks. */
#define SUPPORTS(kind, answer)                                                                     \
    int adapt_query_##kind##_support(void)                                                         \
    {                                                                                              \
        return answer;                                                                             \
    }

SUPPORTS(cuda, true)
SUPPORTS(rocm, false)
SUPPORTS(hip, false)
SUPPORTS(ze, false)

int adapt_gpu_query_support(int gpu_type, bool *is_supported)
{
    *is_supported = gpu_type == MPIX_GPU_SUPPORT_CUDA;
    return 0;
}

#ifdef ABI_MPICH
static int fail_for_lack_of_stream(const char *name, const void *caller)
{
    entry_begin(name, caller);
    return entry_fail(fail(WEFT_ERR_OTHER, "no communicator has a GPU stream, as Weft has no calls "
                                           "for streams; turn off the program's use of streams"),
                      name, OBJECT_COMM, (uintptr_t)MPI_COMM_WORLD);
}

/* These are errors unless the communicator has a GPU stream. PETSc does not load without them. */
#define ON_GPU_STREAM(name)                                                                        \
    EXPORT int MPIX_##name(void)                                                                   \
    {                                                                                              \
        return fail_for_lack_of_stream("MPIX_" #name, __builtin_return_address(0));                \
    }

ON_GPU_STREAM(Allreduce_enqueue)
ON_GPU_STREAM(Irecv_enqueue)
ON_GPU_STREAM(Isend_enqueue)
ON_GPU_STREAM(Recv_enqueue)
ON_GPU_STREAM(Send_enqueue)
ON_GPU_STREAM(Wait_enqueue)
ON_GPU_STREAM(Waitall_enqueue)
#endif
