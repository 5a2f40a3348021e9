/* Telling the user of a mistake, once for each place in the program. */
#pragma once

#include "diagnostics/call_site.h"
#include "tools/check/site.h"

enum finding_kind {
    FINDING_TYPES,
    FINDING_BUFFERING,
    FINDING_CHANGED,
    FINDING_OVERLAP,
    FINDING_FREED,
    FINDING_EPOCHS,
    FINDING_REQUESTS,
    FINDING_HANDLES,
    FINDING_MESSAGES,
    FINDING_KINDS
};

enum { PLACE_TEXT_SIZE = SOURCE_TEXT_SIZE + 48 };

struct finding {
    enum finding_kind kind;
    char here[PLACE_TEXT_SIZE], there[PLACE_TEXT_SIZE]; /* "MPI_Send at solver.c:42" */
};

extern unsigned skipped_findings; /* a bit for each kind */

static inline bool finding_is_wanted(enum finding_kind kind)
{
    return !(skipped_findings & 1u << kind);
}

/* Reads the parameter check_skip. */
int findings_start(void);

COLD const char *place_describe(const struct place *place, char text[PLACE_TEXT_SIZE]);

/* True, with `finding` filled in, if this kind is wanted and new at these places. `there` is the
 * other side of a mistake that takes two calls, or NULL. */
COLD bool finding_begin(struct finding *finding, enum finding_kind kind, const struct place *here,
                        const struct place *there);

/* Say which ranks did what, and what to do about it. */
COLD PRINTF_LIKE(2, 3) void finding_report(const struct finding *finding, const char *format, ...);

/* Whether this process has printed a finding that no launcher will turn into an exit status. */
bool findings_need_status(void);
