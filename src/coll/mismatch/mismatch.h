/* Finds ranks that disagree on a collective's kind, root or op. Members of a board compare their
 * notices (coll/shm/segment.h). For collectives that go by messages there are two kinds of
 * evidence:
 *   - a message that has a collective's number, but not its tag (coll/tag.h);
 *   - a note, which a rank that has waited a while sends to those it waits for, to say what it is
 *     in. A rank that knows of a dispute answers with that, so the error reaches all who wait.
 * A collective that is still running fails. If it has returned, the next blocking one does, once it
 * has done its work; or else MPI_Comm_free or MPI_Finalize calls the communicator's handler.
 * What leaves no such evidence in time is left to coll/mismatch/digest.h. */
#pragma once

#include "coll/state.h"
#include "p2p/context.h"

void mismatch_start(void);

/* For a rank that stands still: sends its notes, and looks through all the evidence. */
void mismatch_ask_peers(void);
void mismatch_review_all(void);

int mismatch_review_after(struct comm *comm, int error);

/* Takes the result of a blocking collective that went by messages, and gives that of the call. */
static inline int mismatch_conclude(struct comm *comm, int error)
{
    const struct history *history = &coll_state(comm)->history;
    bool is_clear = list_is_empty(&comm->context->queues[CHANNEL_COLLECTIVE].unexpected) &&
                    !history->notes && !history->is_untold;
    return LIKELY(is_clear) ? error : mismatch_review_after(comm, error);
}

/* After a communicator's last collective. May call the program. */
void mismatch_audit(struct comm *comm);
void mismatch_audit_all(void);

void mismatch_forget(struct history *history);
