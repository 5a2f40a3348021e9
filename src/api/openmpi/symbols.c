/* What Open MPI's mpi.h declares besides the MPI functions. */
#include "api/abi.h"

/* The predefined attribute callbacks are functions. */
#define PREDEFINED_CALLBACKS(prefix, Handle)                                                       \
    int prefix##NULL_COPY_FN(Handle handle, int keyval, void *extra_state, void *value_in,         \
                             void *value_out, int *flag)                                           \
    {                                                                                              \
        (void)handle, (void)keyval, (void)extra_state, (void)value_in, (void)value_out;            \
        *flag = 0;                                                                                 \
        return MPI_SUCCESS;                                                                        \
    }                                                                                              \
    int prefix##DUP_FN(Handle handle, int keyval, void *extra_state, void *value_in,               \
                       void *value_out, int *flag)                                                 \
    {                                                                                              \
        (void)handle, (void)keyval, (void)extra_state;                                             \
        *(void **)value_out = value_in;                                                            \
        *flag = 1;                                                                                 \
        return MPI_SUCCESS;                                                                        \
    }                                                                                              \
    int prefix##NULL_DELETE_FN(Handle handle, int keyval, void *value, void *extra_state)          \
    {                                                                                              \
        (void)handle, (void)keyval, (void)value, (void)extra_state;                                \
        return MPI_SUCCESS;                                                                        \
    }

PREDEFINED_CALLBACKS(OMPI_C_MPI_, MPI_Comm)
PREDEFINED_CALLBACKS(OMPI_C_MPI_COMM_, MPI_Comm)
PREDEFINED_CALLBACKS(OMPI_C_MPI_TYPE_, MPI_Datatype)
PREDEFINED_CALLBACKS(OMPI_C_MPI_WIN_, MPI_Win)
