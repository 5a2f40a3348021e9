/* The local steps and checks that all communicator constructors share.
 *
 * comm_open allocates a communicator with an open context, whose id the members then exchange. It
 * is ready once it has its groups and the others' ids. comm_release frees it at any stage. */
#pragma once

#include "objects/comm.h"
#include "p2p/matching/context.h"

/* With `inter`, this opens comm->local as well, which needs the local group and its own ids. */
int comm_open(struct errhandler *errhandler, bool inter, struct comm **comm);

/* Takes references of its own. For an intracommunicator, both groups are the same. Also gives
 * comm->local its group, if that has none yet. */
void comm_set_groups(struct comm *comm, struct group *group, struct group *remote_group);

/* Copies the ids of the remote group's contexts, which lie `spacing` bytes apart. */
int comm_set_contexts(struct comm *comm, const struct context_id *first, size_t spacing);

/* For members that have voted for one id (comm/context_vote.h). */
int comm_set_common_context(struct comm *comm);

/* The last step of a constructor. After an error, which is returned, it releases the communicator;
 * otherwise it stores it in `result`. */
int comm_finish(struct comm *comm, int error, struct comm **result);

/* For a call on `parent` that goes on with collectives on `child`, until this is called with NULL.
 * A failure or a revocation in the parent may keep members from those, so it closes the child too.
 */
void comm_set_child(struct comm *parent, struct comm *child);

/* MPI_COMM_WORLD or MPI_COMM_SELF. */
int comm_predefine(uint32_t index, struct comm **comm);

/* Fail for the other kind of communicator. */
int comm_require_intra(const struct comm *comm);
int comm_require_inter(const struct comm *comm);

/* Refuses a group with a process that is not in the communicator's local group. */
int comm_require_subgroup(const struct comm *comm, const struct group *group);

/* An order on which all processes agree, unlike that of their numbers. */
bool process_precedes(int one, int other);
