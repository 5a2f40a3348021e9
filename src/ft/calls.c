/* MPIX_Comm_agree, MPIX_Comm_shrink and their nonblocking forms. */
#include "ft/calls.h"
#include "comm/record.h"
#include "ft/agreement.h"

#include <stdlib.h>

static int finish(struct request *request)
{
    int error = request_wait(request);
    request_destroy(request);
    return error;
}

/* On an intercommunicator each group gets the other's flags. */
static int take_flags(const struct motion *motion, struct comm *comm, const struct verdict *verdict)
{
    *motion->flags = verdict->flags[roster_remote_start(comm) > 0];
    if (verdict->unacknowledged < 0)
        return 0;
    return fail(WEFT_ERR_PROC_FAILED,
                "%s has failed, and not all have acknowledged that; call MPIX_Comm_ack_failed and "
                "agree again, or MPIX_Comm_shrink",
                process_label(roster_process(comm, verdict->unacknowledged)));
}

int weft_comm_iagree(struct comm *comm, int *flags, struct request **request)
{
    struct motion motion = {.carry_out = take_flags};
    motion.flags = flags;
    return agreement_start(comm, motion, request);
}

int weft_comm_agree(struct comm *comm, int *flags)
{
    struct request *request;
    TRY(weft_comm_iagree(comm, flags, &request));
    return finish(request);
}

/* Those of one group who remain. */
struct remainder {
    struct group *group;
    struct seat *seats;
};

/* `start` is the number of the group's rank 0. The caller frees the remainder in any case. */
static int find_remainder(const struct comm *comm, const struct verdict *verdict,
                          const struct group *group, int start, struct remainder *remainder)
{
    const struct seat *seats = verdict_seats(verdict, roster_size(comm));
    remainder->seats = calloc(group->size, sizeof *seats + sizeof(int));
    if (!remainder->seats)
        return fail_no_memory("a communicator");
    int *members = (int *)(remainder->seats + group->size), count = 0;
    for (int rank = 0; rank < group->size; rank++) {
        if (verdict->left_out[start + rank])
            continue;
        remainder->seats[count] = seats[start + rank];
        members[count++] = group_process(group, rank);
    }
    return group_from_list(members, count, comm->session, &remainder->group);
}

static void remainder_free(const struct remainder *remainder)
{
    if (remainder->group)
        group_release(remainder->group);
    free(remainder->seats);
}

static int furnish(struct comm *shrunken, const struct remainder *local,
                   const struct remainder *remote)
{
    if (remote->group->size == 0)
        return fail(WEFT_ERR_PROC_FAILED, "the whole remote group has failed, so no "
                                          "intercommunicator is left; free the new handle");
    comm_set_groups(shrunken, local->group, remote->group);
    if (shrunken->inter)
        TRY(comm_set_contexts(shrunken->local, &local->seats->local_context, sizeof(struct seat)));
    return comm_set_contexts(shrunken, &remote->seats->context, sizeof(struct seat));
}

static int take_survivors(const struct motion *motion, struct comm *comm,
                          const struct verdict *verdict)
{
    struct remainder local = {0}, remote = {0};
    int error = find_remainder(comm, verdict, comm->group, roster_local_start(comm), &local);
    if (!error && comm->inter)
        error =
            find_remainder(comm, verdict, comm->remote_group, roster_remote_start(comm), &remote);
    if (!error)
        error = furnish(motion->shrunken, &local, comm->inter ? &remote : &local);
    remainder_free(&local);
    remainder_free(&remote);
    return error;
}

int weft_comm_ishrink(struct comm *comm, struct comm **newcomm, struct request **request)
{
    struct motion motion = {.carry_out = take_survivors};
    TRY(comm_open(comm->errhandler, comm->inter, &motion.shrunken));
    return comm_finish(motion.shrunken, agreement_start(comm, motion, request), newcomm);
}

/* An intercommunicator whose remote group has all failed gives MPI_COMM_NULL, as a split would. */
int weft_comm_shrink(struct comm *comm, struct comm **newcomm)
{
    struct comm *shrunken;
    struct request *request;
    TRY(weft_comm_ishrink(comm, &shrunken, &request));
    int error = comm_finish(shrunken, finish(request), newcomm);
    return error_class(error) == WEFT_ERR_PROC_FAILED ? 0 : error;
}
