/* A stack as a user wants to read it: the program's frames, with an MPI call as a single line. */
#pragma once

#include "commands/stack_reader/mpi_calls.h"
#include "commands/stack_reader/unwind.h"
#include "launcher/common/string_list.h"

enum stack_kind {
    STACK_LIVE,
    STACK_OF_ERROR,
    STACK_OF_SIGNAL, /* also shows how far into an MPI call it came */
};

struct stack_text {
    struct string_list lines;        /* from the innermost frame outwards */
    const struct mpi_function *call; /* the one that the innermost frame is in, or NULL */
    bool is_in_weft;                 /* in that call, or in a thread of Weft's own */
    bool is_in_fortran_binding;      /* in its Fortran procedure itself */
};

/* `latest_call` is the thread's, or "". It stands in where the library's symbols are stripped. */
struct stack_text stack_describe(const struct stack *stack, enum stack_kind kind,
                                 const char *latest_call);
