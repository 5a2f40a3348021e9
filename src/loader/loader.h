/* Makes a program load Weft in place of the MPI that it was built for. The means is audit.so in
 * LD_AUDIT, which wins over an RPATH and over a dlopen by absolute path, and which the children of
 * a wrapper script inherit. */
#pragma once

/* An MPI that is part of the program, or of a library with a name that Weft does not stand in for.
 */
enum kept_mpi { KEPT_NONE, KEPT_OPEN_MPI, KEPT_OTHER };

/* Points `*environment` at a copy that has LD_AUDIT and GLIBC_TUNABLES as `program` needs them.
 * The copy is one block, to be released with free(), and shares the strings that did not change.
 * `program` is a path, or a name in that environment's PATH; it is no error if it is missing.
 * Warns of MPI symbols that the program imports and Weft lacks. Needs parameters_load() first.
 * `kept` may be NULL. */
int loader_prepare(const char *program, char ***environment, enum kept_mpi *kept);
