#include "comm/bridge.h"

#include "coll/coll.h"
#include "comm/record.h"
#include "core/peer.h"
#include "datatype/datatype.h"

#include <limits.h>
#include <stdlib.h>

enum { MEMBER_SIZE = sizeof(struct bridge_member) };

static int gather_members(struct bridge *bridge)
{
    struct comm *local = bridge->local, *inter = bridge->inter;
    struct datatype *bytes = datatype_predefined(WEFT_BYTE);
    bridge->members = calloc(local->size, MEMBER_SIZE);
    if (!bridge->members)
        return fail_no_memory("a communicator");
    struct bridge_member own = {process_name(group_process(local->group, local->rank)),
                                inter->context->id, inter->local->context->id};
    TRY(weft_allgather(&own, MEMBER_SIZE, bytes, bridge->members, MEMBER_SIZE, bytes, local));
    comm_set_groups(inter->local, local->group, local->group);
    return comm_set_contexts(inter->local, &bridge->members->local_context, MEMBER_SIZE);
}

int bridge_begin(struct bridge *bridge, struct comm *local, struct errhandler *errhandler)
{
    *bridge = (struct bridge){.local = local};
    TRY(comm_open(errhandler, true, &bridge->inter));
    int error = gather_members(bridge);
    if (error) {
        free(bridge->members);
        comm_release(bridge->inter);
    }
    return error;
}

int bridge_expect(struct bridge *bridge, int64_t remote_size)
{
    if (remote_size < 1 || remote_size > INT_MAX - bridge->local->size)
        return fail(WEFT_ERR_OTHER, "the remote leader sent no valid group; check that both "
                                    "leaders are in the same call, with the same tag");
    bridge->remote_size = (int)remote_size;
    bridge->remote_members = calloc(remote_size, MEMBER_SIZE);
    return bridge->remote_members ? 0 : fail_no_memory("a communicator");
}

static int share_remote_members(struct bridge *bridge, int leader, int leader_error)
{
    struct datatype *bytes = datatype_predefined(WEFT_BYTE);
    struct {
        int class_of_error, remote_size;
    } news = {error_class(leader_error), bridge->remote_size};
    TRY(weft_bcast(&news, sizeof news, bytes, leader, bridge->local));
    TRY(leader_error);
    if (news.class_of_error)
        return fail(news.class_of_error,
                    "rank %d, the local leader, could not join the other group; see its error",
                    leader);
    if (bridge->local->rank != leader)
        TRY(bridge_expect(bridge, news.remote_size));
    return weft_bcast(bridge->remote_members, (int64_t)bridge->remote_size * MEMBER_SIZE, bytes,
                      leader, bridge->local);
}

static int find_remote_processes(const struct bridge *bridge, int *numbers)
{
    for (int rank = 0; rank < bridge->remote_size; rank++) {
        numbers[rank] = process_find(&bridge->remote_members[rank].name);
        if (numbers[rank] < 0)
            return fail(
                WEFT_ERR_COMM,
                "rank %d of the remote group is of a job that this process is not connected "
                "to; first join them in one communicator",
                rank);
    }
    return 0;
}

static int check_disjoint(const struct group *local, const struct group *remote)
{
    int *ranks, error = 0;
    TRY(group_translate(local, remote, &ranks));
    for (int rank = 0; rank < local->size && !error; rank++)
        if (ranks[rank] != WEFT_UNDEFINED)
            error = fail(WEFT_ERR_COMM,
                         "rank %d of the local group is rank %d of the remote one; give an "
                         "intercommunicator two groups with no process in common",
                         rank, ranks[rank]);
    free(ranks);
    return error;
}

static int take_remote_members(const struct bridge *bridge)
{
    int *numbers = calloc(bridge->remote_size, sizeof *numbers);
    if (!numbers)
        return fail_no_memory("a communicator");
    struct group *remote;
    int error = find_remote_processes(bridge, numbers);
    if (!error)
        error = group_from_list(numbers, bridge->remote_size, bridge->local->session, &remote);
    free(numbers);
    TRY(error);
    comm_set_groups(bridge->inter, bridge->local->group, remote);
    group_release(remote);
    TRY(check_disjoint(bridge->inter->group, bridge->inter->remote_group));
    return comm_set_contexts(bridge->inter, &bridge->remote_members->context, MEMBER_SIZE);
}

int bridge_finish(struct bridge *bridge, int leader, int leader_error, struct comm **inter)
{
    int error = share_remote_members(bridge, leader, leader_error);
    if (!error)
        error = take_remote_members(bridge);
    free(bridge->members);
    free(bridge->remote_members);
    return comm_finish(bridge->inter, error, inter);
}
