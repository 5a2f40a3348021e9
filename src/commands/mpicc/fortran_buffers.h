/* Finds the buffers of mpi_f08 that gfortran passes wrongly, in its -fdump-tree-original. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Reports every fault, and gives an exit status. `has_copy` tells whether a call that needs its
 * buffer in place gets a copy. */
int fortran_buffers_check(FILE *file, const char *source, bool *has_copy);
