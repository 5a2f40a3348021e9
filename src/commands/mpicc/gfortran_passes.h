/* With its option -wrapper, gfortran runs each of its passes through mpifort, which reads the
 * compiler's own listings for what the library cannot see.
 *
 * gfortran passes a(:)%x as a copy, which the library refuses in a call such as MPI_Irecv. A file
 * with such a call is compiled again, with an mpi_f08 from a folder named in_place, where those
 * calls are BIND(C). No other file gets that module: with it gfortran 12 fails on polymorphic
 * buffers, and compiles some others wrongly, which only the listing shows. */
#pragma once

/* The first argument of mpifort when it runs a pass. */
#define INSPECT_OPTION "--weft-inspect"

/* Runs the pass's command, and gives an exit status. */
int inspect_pass(int count, char **words);
