/* Under -fdefault-real-8 alone, DOUBLE PRECISION and its MPI datatypes have 16 bytes. With other
 * MPIs the datatypes keep 8, so programs use them for REAL and REAL*8. This finds such calls in
 * gfortran's -fdump-fortran-original. */
#pragma once

#include <stdio.h>

/* Fails at the first such call. */
int fortran_doubles_check(FILE *file, const char *source);
