/* What programs built for Open MPI expect besides the MPI functions. */
#include "api/abi.h"
#include "base/parameter.h"
#include "op/op.h"

/* Open MPI lets a collective send from its receive buffer, so programs built for it may. */
__attribute__((constructor)) static void allow_aliasing(void)
{
    parameter_find("coll_allow_aliasing")->default_text = "on";
}

__attribute__((constructor)) static void allow_ordering_of_bytes(void)
{
    op_orders_bytes = true;
}

__attribute__((constructor)) static void choose_bounds_rule(void)
{
    datatype_bounds_rule = BOUNDS_OF_OPENMPI;
}

/* Its predefined attribute callbacks are functions. */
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
