/* Data can go from device to device only in messages, and not through the channels in shared
 * memory. But a rank cannot know where the others' buffers are. So once any of a host's members has
 * passed a device buffer to MPI, all of them use messages for the communicator's long collectives.
 *
 * They find that out when they set up their shared memory. If their host has a GPU, they also vote
 * again now and then, in a plan that a collective runs before its own. */
#pragma once

#include "coll/schedule.h"

#define NO_VOTE UINT64_MAX

/* Whether the collective with this sequence number may have to vote. That is certain only at its
 * turn, when all earlier votes have ended. */
static ALWAYS_INLINE bool vote_may_be_due(const struct collective_state *state, uint32_t number)
{
    return number >= state->next_vote;
}

/* When the communicator has its shared memory, or will have none, as of that collective. */
void votes_start(struct collective_state *state, uint32_t number);

/* In the program's own call, as plans may hold the last reference to a type. */
void votes_stop_if_decided(struct collective_state *state);

/* At a schedule's turn: gives it the plan of a vote, and says so, if one is due. */
bool vote_begin(struct schedule *schedule);
void vote_end(struct schedule *schedule);
