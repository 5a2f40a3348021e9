#include "api/buffers.h"

#include <inttypes.h>

int check_special_buffer(const void *buffer, int64_t count, const struct datatype *type,
                         const char *name)
{
    if (count == 0)
        return 0;
    if (buffer == MPI_IN_PLACE)
        return fail(WEFT_ERR_BUFFER, "%s is MPI_IN_PLACE, which it may not be; pass a buffer",
                    name);
    /* A null pointer is also MPI_BOTTOM, which is right for a type made of absolute addresses. */
    if (!buffer && type && type->size > 0 && type->true_lower_bound == 0)
        return fail(WEFT_ERR_BUFFER,
                    "%s is a null pointer, but its count is %" PRId64 "; pass a buffer", name,
                    count);
    return 0;
}

int refuse_in_place(const struct comm *comm, const char *name)
{
    return fail(WEFT_ERR_BUFFER, "%s is MPI_IN_PLACE, which is allowed only %s; pass a buffer",
                name, comm->inter ? "on an intracommunicator" : "at the root");
}
