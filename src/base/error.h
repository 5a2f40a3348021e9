/* Errors inside Weft. An error is a non-zero int: an MPI error class, and an instance number that
 * finds the sentence that explains it. It can be returned, or kept in a request, at no more cost
 * than the class. */
#pragma once

#include "base/compiler.h"
#include "base/constants.h"

enum { ERROR_DETAIL_SIZE = 400 };

/* Makes an error of a WEFT_ERR_ class. Say what happened and what to do about it; the rank and the
 * MPI call are added when the error is reported. Safe from any thread. */
COLD PRINTF_LIKE(2, 3) int error_create(int error_class, const char *format, ...);

/* As error_create, in a form that lets analysers see that the result is never success. */
#define fail(...) error_nonzero(error_create(__VA_ARGS__))

static inline int error_nonzero(int error)
{
    if (error == 0)
        __builtin_unreachable();
    return error;
}

/* `what` completes "out of memory for ...". */
#define fail_no_memory(what)                                                                       \
    fail(WEFT_ERR_NO_MEM, "out of memory for %s; free some, or run fewer ranks on this host", what)

/* Errors made by fail() are negative. Codes that come from the program (from its callbacks, say)
 * are positive, have no detail, and are returned here as they are. */
static inline int error_class(int error)
{
    return error < 0 ? error & 0xff : error;
}

/* Copies the error's sentence, or "" if it has none or was long ago displaced by newer ones. */
void error_detail(int error, char detail[ERROR_DETAIL_SIZE]);

/* Returns from the calling function if `call` gives an error. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        int error_ = (call);                                                                       \
        if (UNLIKELY(error_))                                                                      \
            return error_;                                                                         \
    } while (0)

/* For steps that must all be taken, whichever of them fail. */
#define KEEP_FIRST(error, call)                                                                    \
    do {                                                                                           \
        int later_ = (call);                                                                       \
        (error) = (error) ? (error) : later_;                                                      \
    } while (0)
