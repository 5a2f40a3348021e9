/* What the failure of a member, or a revocation, does to a communicator's messages.
 *
 * A rank that leaves a collective with an error leaves others waiting for it. So when a member has
 * died, the collective channel is closed at every survivor; a revocation closes all channels. What
 * waits on a closed channel for its partner fails, and so does all that is started later. A message
 * that has matched still moves to its end, since the partner may be using the buffer. */
#pragma once

#include "bootstrap/bootstrap.h"
#include "objects/comm.h"
#include "p2p/matching/context.h"
#include "p2p/peer/peer.h"
#include "p2p/request/request.h"

enum { ALL_CHANNELS = (1 << CHANNELS) - 1 };

/* Both are optional, and must not wait. */
extern struct comm_failure_hooks {
    void (*processes_left)(void);
    void (*closed)(struct comm *comm); /* all of its channels are */
} comm_failure_hooks;

/* Whether any channel has ever been closed, so that messages may be left over. */
extern bool channels_were_closed;

/* 0 while the channel is open. */
static inline int channel_error(const struct comm *comm, enum channel channel)
{
    return UNLIKELY(comm->closed_channels & 1u << channel) ? error_nonzero(comm->closed_error) : 0;
}

/* `channels` has a bit for each. */
void comm_close(struct comm *comm, unsigned channels, int error);

/* Closes what has to be, if a member has died. */
void comm_apply_failures(struct comm *comm);

/* Whether a process is known for certain to take no further step. A peer's `error` may come sooner.
 */
bool process_is_gone(int process);

/* Counts a process as failed that is known to be dead. */
void process_mark_dead(int process);

static inline bool comm_has_member(const struct comm *comm, int process)
{
    return group_rank_of(comm->group, process) != WEFT_UNDEFINED ||
           (comm->inter && group_rank_of(comm->remote_group, process) != WEFT_UNDEFINED);
}

/* The first failure of any process that the program has not acknowledged on this communicator. */
static inline const struct weft_peer *first_unacknowledged(const struct comm *comm)
{
    return comm->acknowledged ? comm->acknowledged->next_failed : processes.first_failed;
}

/* A process that could have sent to a receive from any source, and whose failure the program has
 * not acknowledged; or NULL. Without fault tolerance, it is NULL while any other could send. */
const struct weft_peer *comm_failed_source(const struct comm *comm);

/* The error for that. `pending` is whether the receive stays posted. */
COLD int any_source_error(const struct comm *comm, bool pending);

/* An error if all that could send are of other jobs and have called MPI_Finalize, or else 0. */
int finalized_source_error(const struct comm *comm, int source);

/* For a receive that is about to be posted: has the next poll fail it if no message can come. */
void receive_check_senders(const struct comm *comm, int source);

/* For a wait that needs all of the requests, or else any one. If it could never end, because jobs
 * have called MPI_Finalize, fails the receives from them. Some requests may be NULL or inactive. */
void receives_fail_if_senders_finalized(struct request *const *requests, int count, bool needs_all);

bool receive_has_pending_failure(const struct request *request);

/* Whether an active request is a receive from any source that has MPI_ERR_PROC_FAILED_PENDING. That
 * ends a wait although the request is not complete. */
static inline bool request_has_pending_failure(const struct request *request)
{
    return UNLIKELY(processes.failures > 0) && receive_has_pending_failure(request);
}

/* Has the next poll apply the failures that are known by then. */
void comm_failures_schedule(void);

void comm_failures_start(void);
