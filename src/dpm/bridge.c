#include "dpm/bridge.h"

#include "bootstrap/bootstrap.h"
#include "coll/coll.h"
#include "comm/record.h"
#include "datatype/datatype.h"
#include "dpm/introduction.h"
#include "dpm/tie.h"
#include "p2p/peer.h"

#include <limits.h>
#include <stdlib.h>

struct member {
    struct weft_name name;
    struct context_id context;
    struct context_id local_context; /* for the intercommunicator's `local` */
};

enum {
    MEMBER_SIZE = sizeof(struct member),
    MOST_INTRODUCED = 2 * PUBLISHED_ADDRESS_LIMIT /* per member */
};

struct bridge {
    struct comm *local, *inter;
    int leader;
    struct leader_line *line; /* NULL except at the leader */
    struct member *members, *remote_members;
    int remote_size;
    struct introduction introduction; /* of the remote group; empty within one job */
};

static int refuse_other_side(void)
{
    return fail(WEFT_ERR_OTHER, "the remote leader sent no valid group; check that both leaders "
                                "are in the same call, with the same tag and version of Weft");
}

static int gather_members(struct bridge *bridge)
{
    struct comm *local = bridge->local, *inter = bridge->inter;
    struct datatype *bytes = datatype_predefined(WEFT_BYTE);
    bridge->members = calloc(local->size, MEMBER_SIZE);
    if (!bridge->members)
        return fail_no_memory("a communicator");
    struct member own = {process_name(group_process(local->group, local->rank)), inter->context->id,
                         inter->local->context->id};
    TRY(weft_allgather(&own, MEMBER_SIZE, bytes, bridge->members, MEMBER_SIZE, bytes, local));
    comm_set_groups(inter->local, local->group, local->group);
    return comm_set_contexts(inter->local, &bridge->members->local_context, MEMBER_SIZE);
}

static int expect_members(struct bridge *bridge, int64_t count)
{
    if (count < 1 || count > INT_MAX - bridge->local->size)
        return refuse_other_side();
    bridge->remote_size = (int)count;
    bridge->remote_members = calloc(count, MEMBER_SIZE);
    return bridge->remote_members ? 0 : fail_no_memory("a communicator");
}

static int expect_introduction(struct bridge *bridge, uint64_t size)
{
    if (size == 0 || size > (uint64_t)bridge->remote_size * MOST_INTRODUCED)
        return refuse_other_side();
    bridge->introduction = (struct introduction){.bytes = malloc(size), .size = size};
    return bridge->introduction.bytes ? 0 : fail_no_memory("the addresses of a group");
}

static bool are_of_this_job(const struct member *members, int count)
{
    for (int rank = 0; rank < count; rank++)
        if (members[rank].name.job != this_job.id)
            return false;
    return true;
}

static int swap_introductions(struct bridge *bridge, const struct introduction *own)
{
    struct leader_line *line = bridge->line;
    uint64_t own_size = own->size, size;
    TRY(line->swap(line, &own_size, sizeof own_size, &size, sizeof size));
    TRY(expect_introduction(bridge, size));
    return line->swap(line, own->bytes, own->size, bridge->introduction.bytes, size);
}

/* What the leaders swap first. */
struct opening {
    int32_t size;
    int32_t interruption; /* the class of the error that has stopped the group, or 0 */
    uint64_t check;
};

int bridge_call_off(struct leader_line *line, int error)
{
    struct opening own = {0, error_class(error), line->check}, theirs;
    if (is_ft_error(error))
        line->swap(line, &own, sizeof own, &theirs, sizeof theirs);
    return error;
}

static int swap_groups(struct bridge *bridge)
{
    struct leader_line *line = bridge->line;
    struct opening own = {bridge->local->size, 0, line->check}, theirs;
    TRY(line->swap(line, &own, sizeof own, &theirs, sizeof theirs));
    if (theirs.check != own.check)
        return refuse_other_side();
    if (theirs.interruption > 0 && is_ft_error(theirs.interruption))
        return fail(theirs.interruption, "the other group could not join, as a member of it has "
                                         "failed or its communicator is revoked");
    TRY(expect_members(bridge, theirs.size));
    TRY(line->swap(line, bridge->members, (size_t)own.size * MEMBER_SIZE, bridge->remote_members,
                   (size_t)theirs.size * MEMBER_SIZE));
    if (are_of_this_job(bridge->members, bridge->local->size) &&
        are_of_this_job(bridge->remote_members, bridge->remote_size))
        return 0;
    struct introduction introduction;
    int error = introduction_write(bridge->local->group, &introduction);
    if (!error)
        error = swap_introductions(bridge, &introduction);
    introduction_free(&introduction);
    return error;
}

static int broadcast(const struct bridge *bridge, void *data, size_t size)
{
    return weft_bcast(data, (int64_t)size, datatype_predefined(WEFT_BYTE), bridge->leader,
                      bridge->local);
}

/* The process that knows more may be ended before it can say so. */
static const char *hint_at(int class_of_error)
{
    return class_of_error == WEFT_ERR_NO_MEM ? "it is out of memory" : "see its error";
}

/* Tells the group whether its leader has failed. */
static int share_outcome(const struct bridge *bridge, int leader_error)
{
    int class_of_error = error_class(leader_error);
    TRY(broadcast(bridge, &class_of_error, sizeof class_of_error));
    if (leader_error || !class_of_error)
        return leader_error;
    return fail(class_of_error, "rank %d, the root or leader, could not join the other group; %s",
                bridge->leader, hint_at(class_of_error));
}

static int share_remote_group(struct bridge *bridge)
{
    int64_t sizes[] = {bridge->remote_size, (int64_t)bridge->introduction.size};
    TRY(broadcast(bridge, sizes, sizeof sizes));
    if (!bridge->line)
        TRY(expect_members(bridge, sizes[0]));
    TRY(broadcast(bridge, bridge->remote_members, sizes[0] * MEMBER_SIZE));
    if (sizes[1] == 0)
        return 0;
    if (!bridge->line)
        TRY(expect_introduction(bridge, sizes[1]));
    return broadcast(bridge, bridge->introduction.bytes, sizes[1]);
}

/* Gives the leader the highest class of error with which a member has read the introduction. */
static int read_introduction(struct bridge *bridge, int *own_error, int *worst)
{
    *own_error = introduction_read(&bridge->introduction);
    return weft_reduce(&(int){error_class(*own_error)}, worst, 1, datatype_predefined(WEFT_INT),
                       object_find(OBJECT_OP, WEFT_MAX), bridge->leader, bridge->local);
}

/* The leaders tell each other how their groups have fared with the introduction. */
static int swap_outcomes(struct leader_line *line, int local)
{
    int remote = 0;
    TRY(line->swap(line, &local, sizeof local, &remote, sizeof remote));
    int worst = MAX(local, remote);
    return worst <= 0 ? 0
                      : fail(is_ft_error(worst) ? worst : WEFT_ERR_OTHER,
                             "a process could not take in the other group's addresses; %s",
                             hint_at(worst));
}

/* Transports turn strangers away, so nobody goes on until everybody knows everybody. The other
 * leader waits for this one even after an `error` in the group's collectives. */
static int take_introduction(struct bridge *bridge, int error)
{
    int own_error = 0, worst = 0, leader_error = 0;
    if (!error)
        error = read_introduction(bridge, &own_error, &worst);
    if (bridge->line)
        leader_error = swap_outcomes(bridge->line, error ? error_class(error) : worst);
    TRY(error);
    int shared = share_outcome(bridge, leader_error);
    return own_error ? own_error : shared;
}

static int find_remote_processes(const struct bridge *bridge, int *numbers)
{
    for (int rank = 0; rank < bridge->remote_size; rank++) {
        numbers[rank] = process_find(&bridge->remote_members[rank].name);
        if (numbers[rank] < 0 || process_is_disconnected(numbers[rank]))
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

static int build(struct bridge *bridge, int leader_error)
{
    int error = gather_members(bridge);
    if (error)
        return bridge->line ? bridge_call_off(bridge->line, error) : error;
    if (bridge->line)
        leader_error = swap_groups(bridge);
    error = share_outcome(bridge, leader_error);
    if (leader_error)
        return error;
    if (!error)
        error = share_remote_group(bridge);
    TRY(bridge->introduction.size > 0 ? take_introduction(bridge, error) : error);
    return take_remote_members(bridge);
}

int comm_bridge(struct comm *local, int leader, struct leader_line *line, int leader_error,
                struct comm **inter)
{
    bool has_line = local->rank == leader && !leader_error;
    struct bridge bridge = {.local = local, .leader = leader, .line = has_line ? line : NULL};
    TRY(comm_open(local->errhandler, true, &bridge.inter));
    int error = build(&bridge, leader_error);
    free(bridge.members);
    free(bridge.remote_members);
    if (!error && bridge.introduction.size > 0)
        ties_find_partners(bridge.inter);
    introduction_free(&bridge.introduction);
    return comm_finish(bridge.inter, error, inter);
}
