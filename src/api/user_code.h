/* The program's language, and running its own code from inside an MPI call. */
#pragma once

#include "diagnostics/current_call.h"
#include "progress/global_lock.h"

/* LANGUAGE_OLD_FORTRAN is for the calls of MPI-1, whose attributes are default INTEGERs.
 * LANGUAGE_WIDE_FORTRAN is for the other callbacks of a program with 8-byte INTEGERs. */
enum binding_language { LANGUAGE_C, LANGUAGE_FORTRAN, LANGUAGE_OLD_FORTRAN, LANGUAGE_WIDE_FORTRAN };

/* The Fortran bindings call the C ones. Around a call with callbacks or attribute values, they say
 * so here. */
extern THREAD_LOCAL enum binding_language caller_language;

/* The program may call MPI from its callback, so that runs without the lock, and what is known of
 * the outer call is put back afterwards. */
#define RUN_USER_CODE(statement)                                                                   \
    do {                                                                                           \
        struct mpi_call outer_call_ = current_call;                                                \
        enum binding_language outer_language_ = caller_language;                                   \
        caller_language = LANGUAGE_C;                                                              \
        current_call.fortran_caller = NULL;                                                        \
        global_unlock();                                                                           \
        statement;                                                                                 \
        global_lock();                                                                             \
        current_call = outer_call_;                                                                \
        caller_language = outer_language_;                                                         \
    } while (0)
