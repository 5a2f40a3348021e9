/* Intercommunicators between groups whose leaders can already reach each other. */
#include "comm/bridge.h"
#include "comm/calls.h"
#include "comm/meeting.h"
#include "comm/properties.h"
#include "comm/record.h"

static int check_leader(const char *argument, int leader, int size)
{
    if (leader >= 0 && leader < size)
        return 0;
    return fail(WEFT_ERR_RANK, "%s is %d, but must be from 0 to %d", argument, leader, size - 1);
}

static int swap_members(struct bridge *bridge, struct meeting *meeting, int other)
{
    struct {
        int64_t size;
        uint64_t check;
    } own = {bridge->local->size, meeting->check}, theirs;
    TRY(meeting_exchange(meeting, &own, sizeof own, other, &theirs, sizeof theirs, other));
    TRY(meeting_verify(meeting, theirs.check));
    TRY(bridge_expect(bridge, theirs.size));
    return meeting_exchange(meeting, bridge->members, own.size * sizeof *bridge->members, other,
                            bridge->remote_members, theirs.size * sizeof *bridge->members, other);
}

static int swap_over_peer(struct bridge *bridge, struct comm *peer, int remote_leader, int tag)
{
    TRY(check_leader("remote_leader", remote_leader, peer->remote_size));
    struct meeting meeting;
    meeting_on(&meeting, peer, tag);
    return swap_members(bridge, &meeting, remote_leader);
}

int weft_intercomm_create(struct comm *local_comm, int local_leader, struct comm *peer_comm,
                          int remote_leader, int tag, struct comm **newintercomm)
{
    TRY(comm_require_intra(local_comm));
    TRY(check_leader("local_leader", local_leader, local_comm->size));
    struct bridge bridge;
    TRY(bridge_begin(&bridge, local_comm, local_comm->errhandler));
    bool leads = local_comm->rank == local_leader;
    int error = leads ? swap_over_peer(&bridge, peer_comm, remote_leader, tag) : 0;
    return bridge_finish(&bridge, local_leader, error, newintercomm);
}

/* The leaders meet as a group of two, which both must list in the same order. */
static int swap_without_parent(struct bridge *bridge, int own, int other, const char *stringtag)
{
    bool first = process_precedes(own, other);
    struct group *pair;
    TRY(group_from_list((int[]){first ? own : other, first ? other : own}, 2, NULL, &pair));
    struct meeting meeting;
    meeting_without_parent(&meeting, pair, stringtag);
    int error = swap_members(bridge, &meeting, first ? 1 : 0);
    group_release(pair);
    return error;
}

static int bridge_groups(struct comm *local, int local_leader, int other, const char *stringtag,
                         struct comm **inter)
{
    struct bridge bridge;
    TRY(bridge_begin(&bridge, local, local->errhandler));
    int own = group_process(local->group, local_leader);
    bool leads = local->rank == local_leader;
    int error = leads ? swap_without_parent(&bridge, own, other, stringtag) : 0;
    return bridge_finish(&bridge, local_leader, error, inter);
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
    struct comm *local;
    TRY(meeting_make_comm(&meeting, local_group, errhandler, &local));
    int error = bridge_groups(local, local_leader, other, stringtag, newintercomm);
    comm_release(local);
    if (!error)
        comm_take_hints(*newintercomm, info);
    return error;
}
