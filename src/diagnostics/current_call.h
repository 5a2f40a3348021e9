/* The MPI call that a thread is in, for messages. Entry points set it. */
#pragma once

#include "base/compiler.h"

extern THREAD_LOCAL struct mpi_call {
    const char *name;   /* such as "MPI_Recv" */
    const void *caller; /* the C function's return address; see call_site */
    /* That of the Fortran procedure around it, or NULL. Only those procedures set it. */
    const void *fortran_caller;
} current_call;

/* The return address into the program, whichever language made the call. */
static inline const void *call_site(const struct mpi_call *call)
{
    return call->fortran_caller ? call->fortran_caller : call->caller;
}

/* True from MPI_Init or the first MPI_Session_init until the last of them is finalized. */
extern _Atomic bool mpi_is_running;

/* True while MPI is running and no instrumentation is on (diagnostics/instrumentation.h). */
extern _Atomic bool fast_path_enabled;
