/* Refuses the buffers of mpi_f08 that gfortran would pass wrongly, which the library cannot see.
 * With its option -wrapper, gfortran runs each of its passes through mpifort, which reads the
 * compiler's own listing of the code that it has made. */
#pragma once

/* The first argument of mpifort when it runs a pass. */
#define INSPECT_OPTION "--weft-inspect"

/* Runs the pass's command, and gives an exit status. */
int inspect_pass(int count, char **words);
