/* MPICH's and Open MPI's extensions for GPUs, which answer as in a build without GPU support. */
#include "api/entry.h"

#ifndef ABI_STANDARD

/* Programs ask before they pass memory that is on a GPU. Weft takes only the host's. */
#define NO_GPU(kind)                                                                               \
    EXPORT int MPIX_Query_##kind##_support(void)                                                   \
    {                                                                                              \
        return false;                                                                              \
    }

NO_GPU(cuda)

#ifdef ABI_OPENMPI
NO_GPU(rocm)
#else
NO_GPU(hip)
NO_GPU(ze)

EXPORT int MPIX_GPU_query_support(int gpu_type, int *is_supported)
{
    (void)gpu_type;
    *is_supported = false;
    return MPI_SUCCESS;
}

static int fail_for_lack_of_stream(const char *name, const void *caller)
{
    entry_begin(name, caller);
    return entry_fail(fail(WEFT_ERR_OTHER, "no communicator has a GPU stream, as Weft takes only "
                                           "host memory; turn off the program's use of streams"),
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

#endif
