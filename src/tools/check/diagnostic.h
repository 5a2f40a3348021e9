/* Reports a mistake to the user, once for each call site in the program. */
#pragma once

#include "diagnostics/call_site.h"
#include "tools/check/site.h"

enum diagnostic_kind {
    DIAGNOSTIC_TYPES,
    DIAGNOSTIC_BUFFERING,
    DIAGNOSTIC_CHANGED,
    DIAGNOSTIC_OVERLAP,
    DIAGNOSTIC_FREED,
    DIAGNOSTIC_EPOCHS,
    DIAGNOSTIC_REQUESTS,
    DIAGNOSTIC_HANDLES,
    DIAGNOSTIC_MESSAGES,
    DIAGNOSTIC_MEMORY,
    DIAGNOSTIC_VARIABLES,
    DIAGNOSTIC_CONFLICTS,
    DIAGNOSTIC_READY,
    DIAGNOSTIC_THREADS,
    DIAGNOSTIC_KINDS
};

enum { LOCATION_TEXT_SIZE = SOURCE_TEXT_SIZE + 48 };

struct check_diagnostic {
    enum diagnostic_kind kind;
    char here[LOCATION_TEXT_SIZE], there[LOCATION_TEXT_SIZE]; /* "MPI_Send at solver.c:42" */
};

extern unsigned skipped_diagnostics; /* a bit for each kind */

static inline bool diagnostic_is_wanted(enum diagnostic_kind kind)
{
    return !(skipped_diagnostics & 1u << kind);
}

/* Reads the parameter check_skip. */
int diagnostic_start(void);

COLD const char *call_location_describe(const struct call_location *location,
                                        char text[LOCATION_TEXT_SIZE]);

/* True, with `diagnostic` filled in, if this kind is wanted and new at these locations. `there` is
 * the other side of a mistake that takes two calls, or NULL. */
COLD bool diagnostic_begin(struct check_diagnostic *diagnostic, enum diagnostic_kind kind,
                           const struct call_location *here, const struct call_location *there);

/* Say which ranks did what, and what to do about it. */
COLD PRINTF_LIKE(2, 3) void diagnostic_report(const struct check_diagnostic *diagnostic,
                                              const char *format, ...);

/* Whether this process has printed a diagnostic that no launcher will turn into an exit status. */
bool diagnostic_needs_exit_status(void);
