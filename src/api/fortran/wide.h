/* Programs built with -fdefault-integer-8, whose INTEGER and LOGICAL have 8 bytes ("wide"). Their
 * procedures have symbols of their own, such as mpi_send8_, so one program may use both widths.
 * Counts go to the large-count C functions as they are; other integers go through 4-byte copies.
 * MPI_INTEGER, MPI_LOGICAL and MPI_2INTEGER have one value in both widths, and these procedures
 * put 8-byte types in their place. */
#pragma once

#include "api/fortran/call.h"

enum wide_use {
    WIDE_NUMBER,   /* refused if it does not fit */
    WIDE_CLAMPED,  /* a handle, or what may be unset: invalid if it does not fit */
    WIDE_TYPE,     /* a datatype that is passed in */
    WIDE_STATUS,   /* some of whose fields may be unset */
    WIDE_RESULT,   /* only written, and perhaps only in part */
    WIDE_NEW_TYPE, /* the same, for a datatype */
};

MPI_Fint narrow(struct fortran_call *call, const int64_t *wide, enum wide_use use,
                const char *name);

/* Gives a sentinel, such as MPI_STATUSES_IGNORE, as it is. */
MPI_Fint *narrow_all(struct fortran_call *call, int64_t *wide, int64_t length, enum wide_use use,
                     const char *name);
void widen_all(const MPI_Fint *integers, int64_t *wide, int64_t length, enum wide_use use);

/* The name that a wide program has for a datatype. */
MPI_Fint wide_type_out(MPI_Fint type);

/* Only the root of a spawn knows beforehand how many codes there are. So C writes its ints into
 * the program's array, where they are then spread out. */
void widen_error_codes(int64_t *codes, int64_t length);

/* The lengths of arrays. */
int64_t wide_sum(const int64_t *numbers, int64_t length);
int wide_dimensions(struct comm *comm);
int wide_spawned(MPI_Comm intercomm);

/* MPI_DUP_FN copies 4 bytes, so another function stands in for it. */
user_function wide_copy_function(user_function function);
