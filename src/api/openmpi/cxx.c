/* Open MPI 4's mpi.h pulls its C++ bindings into every C++ program, which then imports these
 * symbols even if it calls only C functions. Weft does not provide the bindings themselves. */
#include "api/entry.h"

/* MPI::Comm, MPI::Datatype and MPI::Win. */
struct cxx_object {
    const void *virtual_table;
    void *handle;
};

static void refuse_cxx(void)
{
    const char *name = "the C++ bindings";
    entry_begin(name, __builtin_return_address(0));
    entry_fail(
        fail(WEFT_ERR_UNSUPPORTED_OPERATION,
             "the program uses the MPI:: classes, which MPI-3 removed; call the C functions"),
        name, OBJECT_COMM, (uintptr_t)MPI_COMM_WORLD);
}

EXPORT void construct_comm(struct cxx_object *comm) __asm__("_ZN3MPI4CommC2Ev");

void construct_comm(struct cxx_object *comm)
{
    comm->handle = MPI_COMM_NULL;
}

#define REFUSED(name, symbol)                                                                      \
    EXPORT void name(void) __asm__(symbol) __attribute__((alias("refuse_cxx")))

REFUSED(free_datatype, "_ZN3MPI8Datatype4FreeEv");
REFUSED(free_window, "_ZN3MPI3Win4FreeEv");
REFUSED(intercept_op, "ompi_mpi_cxx_op_intercept");
REFUSED(set_op_callback, "ompi_op_set_cxx_callback");
