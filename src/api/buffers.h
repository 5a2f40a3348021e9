/* Buffers, and other addresses that may have special values. */
#pragma once

#include "api/abi.h"
#include "base/error.h"
#include "datatype/datatype.h"
#include "objects/comm.h"

struct pvar_handle;

/* One test for nearly all buffers: not null, not MPI_IN_PLACE in any ABI, and nothing like a tag.
 */
static ALWAYS_INLINE bool is_ordinary_address(const void *buffer)
{
    return ((uintptr_t)buffer - 2) >> 52 == 0;
}

/* Decides about any other address. */
COLD int check_special_buffer(const void *buffer, int64_t count, const struct datatype *type,
                              const char *name);

/* Without a `type`, only MPI_IN_PLACE is refused. */
static ALWAYS_INLINE int check_buffer(const void *buffer, int64_t count,
                                      const struct datatype *type, const char *name)
{
    return LIKELY(is_ordinary_address(buffer)) ? 0
                                               : check_special_buffer(buffer, count, type, name);
}

COLD int refuse_in_place(const struct comm *comm, const char *name);

/* In a collective without a root, every process passes its own rank as `root`. */
static ALWAYS_INLINE int check_in_place(const struct comm *comm, int root, const char *name)
{
    /* In the root's group of an intercommunicator, the argument is not significant. */
    if (comm->inter ? root < 0 : root == comm->rank)
        return 0;
    return error_nonzero(refuse_in_place(comm, name));
}

static inline void *space_in(void *buffer)
{
    return buffer == MPI_BUFFER_AUTOMATIC ? WEFT_BUFFER_AUTOMATIC : buffer;
}

static inline void *space_out(void *buffer)
{
    return buffer == WEFT_BUFFER_AUTOMATIC ? MPI_BUFFER_AUTOMATIC : buffer;
}

static inline int *weight_in(const int *weights)
{
    if (weights == MPI_UNWEIGHTED)
        return WEFT_UNWEIGHTED;
    return weights == MPI_WEIGHTS_EMPTY ? WEFT_WEIGHTS_EMPTY : (int *)weights;
}

static inline struct pvar_handle *pvar_handle_in(MPI_T_pvar_handle handle)
{
    return handle == MPI_T_PVAR_ALL_HANDLES ? WEFT_T_PVAR_ALL_HANDLES : (void *)handle;
}
