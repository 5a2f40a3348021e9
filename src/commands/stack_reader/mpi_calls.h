/* The MPI functions, and the names of the arguments in diagnostics/call_arguments.h. */
#pragma once

#include "diagnostics/call_arguments.h"

struct mpi_function {
    const char *name;
    struct mpi_argument {
        const char *name; /* NULL after the last */
        bool has_any_length, is_written;
    } arguments[CALL_ARGUMENT_LIMIT];
};

/* The function that a symbol of the library belongs to, such as PMPI_Send or mpi_send_f08ts_. NULL
 * if there is none. */
const struct mpi_function *mpi_function_of(const char *symbol);
