/* Intercommunicators between groups whose leaders can already reach each other. */
#include "bootstrap/bootstrap.h"
#include "comm/meeting.h"
#include "comm/properties.h"
#include "comm/record.h"
#include "dpm/bridge.h"
#include "dpm/calls.h"

static int check_leader(const char *argument, int leader, int size)
{
    if (leader >= 0 && leader < size)
        return 0;
    return fail(WEFT_ERR_RANK, "%s is %d, but must be from 0 to %d", argument, leader, size - 1);
}

struct message_line {
    struct leader_line base;
    struct meeting meeting;
    int other; /* the remote leader's rank in the meeting */
};

static int swap_messages(struct leader_line *base, const void *out, size_t out_size, void *in,
                         size_t in_size)
{
    struct message_line *line = (struct message_line *)base;
    return meeting_exchange(&line->meeting, out, out_size, line->other, in, in_size, line->other);
}

int weft_intercomm_create(struct comm *local_comm, int local_leader, struct comm *peer_comm,
                          int remote_leader, int tag, struct comm **newintercomm)
{
    TRY(comm_require_intra(local_comm));
    TRY(check_leader("local_leader", local_leader, local_comm->size));
    struct message_line line = {.base.swap = swap_messages, .other = remote_leader};
    meeting_on(&line.meeting, peer_comm, tag);
    bool leads = local_comm->rank == local_leader;
    int error = leads ? check_leader("remote_leader", remote_leader, peer_comm->remote_size) : 0;
    return comm_bridge(local_comm, local_leader, &line.base, error, newintercomm);
}

/* The leaders meet as a group of two, which both must list in the same order. `local` is NULL if
 * making it gave `local_error`. */
static int lead_without_parent(struct comm *local, int local_error, int other,
                               const char *stringtag, struct comm **inter)
{
    int own = this_job.rank;
    bool first = process_precedes(own, other);
    struct group *pair;
    int error = group_from_list((int[]){first ? own : other, first ? other : own}, 2, NULL, &pair);
    if (error)
        return local ? comm_bridge(local, local->rank, NULL, error, inter) : local_error;
    struct message_line line = {.base.swap = swap_messages, .other = first ? 1 : 0};
    meeting_without_parent(&line.meeting, pair, stringtag);
    line.base.check = line.meeting.check;
    error = local ? comm_bridge(local, local->rank, &line.base, 0, inter)
                  : bridge_call_off(&line.base, local_error);
    group_release(pair);
    return error;
}

int weft_intercomm_create_from_groups(struct group *local_group, int local_leader,
                                      struct group *remote_group, int remote_leader,
                                      const char *stringtag, struct info *info,
                                      struct errhandler *errhandler, struct comm **newintercomm)
{
    TRY(check_parentless_arguments(local_group, stringtag, errhandler));
    if (local_group->size == 0 || remote_group->size == 0)
        return 0;
    TRY(check_leader("local_leader", local_leader, local_group->size));
    /* The remote group need only be right at the leader. */
    bool leads = local_group->rank == local_leader;
    if (leads)
        TRY(check_leader("remote_leader", remote_leader, remote_group->size));
    int other = leads ? group_process(remote_group, remote_leader) : WEFT_UNDEFINED;
    if (other == group_process(local_group, local_leader))
        return fail(WEFT_ERR_GROUP, "this process leads both groups; give an intercommunicator two "
                                    "groups with no process in common");

    struct meeting meeting;
    meeting_without_parent(&meeting, local_group, stringtag);
    struct comm *local = NULL;
    int error = meeting_make_comm(&meeting, local_group, errhandler, &local);
    if (leads)
        error = lead_without_parent(local, error, other, stringtag, newintercomm);
    else if (local)
        error = comm_bridge(local, local_leader, NULL, 0, newintercomm);
    if (local)
        comm_release(local);
    if (!error)
        comm_take_hints(*newintercomm, info);
    return error;
}
