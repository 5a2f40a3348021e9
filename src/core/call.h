/* The MPI call that a thread is in, for messages. Entry points set it. */
#pragma once

#include "base/compiler.h"

extern THREAD_LOCAL struct call {
    const char *name;   /* such as "MPI_Recv" */
    const void *caller; /* the return address into the program */
} current_call;

/* True from MPI_Init or the first MPI_Session_init until the last of them is finalized. */
extern _Atomic bool mpi_is_running;
