/* Makes a program load Weft in place of the MPI that it was built for. The means is audit.so in
 * LD_AUDIT, which wins over an RPATH and over a dlopen by absolute path, and which the children of
 * a wrapper script inherit. */
#pragma once

/* A private MPI is part of the program, or of a library with a soname that Weft does not
 * replace. */
enum private_mpi { PRIVATE_MPI_NONE, PRIVATE_MPI_OPEN_MPI, PRIVATE_MPI_OTHER };

/* Points `*environment` at a copy that has LD_AUDIT and GLIBC_TUNABLES as `program` needs them.
 * The copy is one block, to be released with free(), and shares the strings that did not change.
 * `program` is a path, or a name in that environment's PATH; it is no error if it is missing.
 * Warns of MPI symbols that the program imports and Weft lacks. Needs parameters_load() first.
 * `kept` may be NULL. */
int loader_prepare(const char *program, char ***environment, enum private_mpi *private_mpi);
