/* The default kinds that gfortran's flags choose, and the mpif.h and modules that go with them. */
#pragma once

#include <stdbool.h>

/* mpifort's own option: the calls keep their 4-byte INTEGERs under -fdefault-integer-8. */
#define KEEP_INTEGERS_OPTION "-mpi-integer-4"

struct kinds {
    bool integer_8, real_8, double_8, keeps_integers;
};

/* Takes note of one word of the command. Fails for a flag with which MPI cannot work. */
int kinds_note(struct kinds *kinds, const char *word);

/* Folders of the installed tree, to search before "include". NULL if that one serves. */
const char *kinds_header_folder(const struct kinds *kinds);
const char *kinds_module_folder(const struct kinds *kinds);
