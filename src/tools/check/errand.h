/* Notes between two members of a collective, as messages for which nobody waits. Those with one tag
 * are compared in order. A note that fails costs only its comparison. */
#pragma once

#include "tools/check/note.h"

/* `rank` may be WEFT_PROC_NULL. */
void errand_tell(struct comm *comm, int rank, int tag, struct note note);
void errand_expect(struct comm *comm, int rank, int tag, struct note note);

/* Gives up the notes that never came. */
void errands_stop(void);
