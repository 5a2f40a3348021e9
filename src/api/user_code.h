/* The program's language, and running its own code from inside an MPI call. */
#pragma once

#include "diagnostics/call_arguments.h"
#include "diagnostics/current_call.h"
#include "progress/global_lock.h"

/* LANGUAGE_OLD_FORTRAN is for the calls of MPI-1, whose attributes are default INTEGERs.
 * LANGUAGE_WIDE_FORTRAN is for the other callbacks of a program with 8-byte INTEGERs. */
enum binding_language { LANGUAGE_C, LANGUAGE_FORTRAN, LANGUAGE_OLD_FORTRAN, LANGUAGE_WIDE_FORTRAN };

/* The Fortran bindings call the C ones. Around a call with callbacks or attribute values, they say
 * so here. */
extern THREAD_LOCAL enum binding_language caller_language;

/* What is known of a call that runs the program's code, which may call MPI in turn. */
struct outer_call {
    struct mpi_call call;
    struct call_arguments arguments;
    enum binding_language language;
    vci_set needs; /* 0 if it held no lock */
    bool holds_outside_call;
};

static inline struct outer_call user_code_begin(void)
{
    struct outer_call outer = {current_call, call_arguments, caller_language, 0,
                               lock_self.holds_outside_call};
    caller_language = LANGUAGE_C;
    current_call.fortran_caller = NULL;
    lock_self.holds_outside_call = false;
    if (progress_held()) {
        outer.needs = vci_pause();
        lock_self.pauses--; /* the thread is not in MPI meanwhile */
    }
    return outer;
}

static inline void user_code_end(const struct outer_call *outer)
{
    if (outer->needs) {
        lock_self.pauses++;
        vci_resume(outer->needs);
    }
    lock_self.holds_outside_call = outer->holds_outside_call;
    current_call = outer->call;
    call_arguments = outer->arguments;
    caller_language = outer->language;
}

#define RUN_USER_CODE(statement)                                                                   \
    do {                                                                                           \
        struct outer_call outer_ = user_code_begin();                                              \
        statement;                                                                                 \
        user_code_end(&outer_);                                                                    \
    } while (0)
