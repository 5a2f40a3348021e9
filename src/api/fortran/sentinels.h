/* Fortran's MPI_BOTTOM, MPI_IN_PLACE and so on are variables that are known by their addresses.
 * The program usually holds the copy that counts, so these symbols must stay preemptible. */
#pragma once

#include "api/abi.h"

/* Each gives what C passes in the argument's place. */
void *buffer_f2c(void *buffer);
MPI_Status *status_f2c(MPI_Fint *status);
int *weights_f2c(MPI_Fint *weights);
int *errcodes_f2c(MPI_Fint *errcodes);

bool is_argv_null(const char *argv);

/* For the address of a detached buffer. */
void *buffer_c2f(void *buffer);
