/* The functions outside the standard that programs built for MPICH or Open MPI import. */
#include "base/peer_extensions.h"

#include "api/entry.h"

#ifndef ABI_STANDARD

static int refuse(const char *name, const void *caller)
{
    entry_begin(name, caller);
    return entry_fail(fail(WEFT_ERR_UNSUPPORTED_OPERATION,
                           "this is another MPI's extension, which Weft does not have; turn off "
                           "the program's option that uses it"),
                      name, OBJECT_COMM, (uintptr_t)MPI_COMM_WORLD);
}

#define REFUSED(name)                                                                              \
    EXPORT int name(void)                                                                          \
    {                                                                                              \
        return refuse(#name, __builtin_return_address(0));                                         \
    }

/* Programs ask before they pass memory that is on a GPU. Weft takes only the host's. */
#define NO_GPU(kind)                                                                               \
    EXPORT int MPIX_Query_##kind##_support(void)                                                   \
    {                                                                                              \
        return false;                                                                              \
    }

NO_GPU(cuda)

#ifdef ABI_OPENMPI
OPENMPI_REFUSED(REFUSED)
NO_GPU(rocm)
#else
MPICH_REFUSED(REFUSED)
NO_GPU(hip)
NO_GPU(ze)

EXPORT int MPIX_GPU_query_support(int gpu_type, int *is_supported)
{
    (void)gpu_type;
    *is_supported = false;
    return MPI_SUCCESS;
}
#endif

#endif
