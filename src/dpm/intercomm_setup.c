#include "dpm/intercomm_setup.h"

#include "bootstrap/bootstrap.h"
#include "coll/coll.h"
#include "comm/construct.h"
#include "datatype/datatype.h"
#include "dpm/address_list.h"
#include "dpm/connected.h"
#include "p2p/peer/peer.h"

#include <assert.h>
#include <limits.h>
#include <stdlib.h>

struct intercomm_member {
    struct weft_name name;
    struct context_id context;
    struct context_id local_context; /* for the intercommunicator's `local` */
};

enum {
    MEMBER_SIZE = sizeof(struct intercomm_member),
    ADDRESS_ENTRY_LIMIT = 2 * PUBLISHED_ADDRESS_LIMIT /* per member */
};

struct intercomm_setup_state {
    struct comm *local, *inter;
    int leader;
    struct leader_channel *channel; /* NULL except at the leader */
    struct intercomm_member *members, *remote_members;
    int remote_size;
    struct address_list addresses; /* of the remote group; empty within one job */
};

static int fail_invalid_group(void)
{
    return fail(WEFT_ERR_OTHER, "the remote leader sent no valid group; check that both leaders "
                                "are in the same call, with the same tag and version of Weft");
}

static int gather_members(struct intercomm_setup_state *setup)
{
    struct comm *local = setup->local, *inter = setup->inter;
    struct datatype *bytes = datatype_predefined(WEFT_BYTE);
    setup->members = calloc(local->size, MEMBER_SIZE);
    if (!setup->members)
        return fail_no_memory("a communicator");
    struct intercomm_member own = {process_name(group_process(local->group, local->rank)),
                                   inter->context->id, inter->local->context->id};
    TRY(weft_allgather(&own, MEMBER_SIZE, bytes, setup->members, MEMBER_SIZE, bytes, local));
    comm_set_groups(inter->local, local->group, local->group);
    return comm_set_contexts(inter->local, &setup->members->local_context, MEMBER_SIZE);
}

static int allocate_members(struct intercomm_setup_state *setup, int64_t count)
{
    if (count < 1 || count > INT_MAX - setup->local->size)
        return fail_invalid_group();
    setup->remote_size = (int)count;
    setup->remote_members = calloc(count, MEMBER_SIZE);
    return setup->remote_members ? 0 : fail_no_memory("a communicator");
}

static int allocate_addresses(struct intercomm_setup_state *setup, uint64_t size)
{
    if (size == 0 || size > (uint64_t)setup->remote_size * ADDRESS_ENTRY_LIMIT)
        return fail_invalid_group();
    setup->addresses = (struct address_list){.bytes = malloc(size), .size = size};
    return setup->addresses.bytes ? 0 : fail_no_memory("the addresses of a group");
}

static bool are_of_this_job(const struct intercomm_member *members, int count)
{
    for (int rank = 0; rank < count; rank++)
        if (members[rank].name.job != this_job.id)
            return false;
    return true;
}

static int exchange_addresses(struct intercomm_setup_state *setup, const struct address_list *own)
{
    struct leader_channel *channel = setup->channel;
    uint64_t own_size = own->size, size;
    TRY(channel->sendrecv(channel, &own_size, sizeof own_size, &size, sizeof size));
    TRY(allocate_addresses(setup, size));
    return channel->sendrecv(channel, own->bytes, own->size, setup->addresses.bytes, size);
}

/* What the leaders exchange first. */
struct leader_hello {
    int32_t size;
    int32_t ft_error; /* the class of the error that has stopped the group, or 0 */
    uint64_t check;
};

int intercomm_setup_cancel(struct leader_channel *channel, int error)
{
    struct leader_hello own = {0, error_class(error), channel->check}, theirs;
    if (is_ft_error(error))
        channel->sendrecv(channel, &own, sizeof own, &theirs, sizeof theirs);
    return error;
}

static int exchange_groups(struct intercomm_setup_state *setup)
{
    struct leader_channel *channel = setup->channel;
    struct leader_hello own = {setup->local->size, 0, channel->check}, theirs;
    TRY(channel->sendrecv(channel, &own, sizeof own, &theirs, sizeof theirs));
    if (theirs.check != own.check)
        return fail_invalid_group();
    if (theirs.ft_error > 0 && is_ft_error(theirs.ft_error))
        return fail(theirs.ft_error, "the other group could not join, as a member of it has "
                                     "failed or its communicator is revoked");
    TRY(allocate_members(setup, theirs.size));
    TRY(channel->sendrecv(channel, setup->members, (size_t)own.size * MEMBER_SIZE,
                          setup->remote_members, (size_t)theirs.size * MEMBER_SIZE));
    if (are_of_this_job(setup->members, setup->local->size) &&
        are_of_this_job(setup->remote_members, setup->remote_size))
        return 0;
    struct address_list addresses;
    int error = address_list_write(setup->local->group, &addresses);
    if (!error)
        error = exchange_addresses(setup, &addresses);
    address_list_free(&addresses);
    return error;
}

static int broadcast(const struct intercomm_setup_state *setup, void *data, size_t size)
{
    return weft_bcast(data, (int64_t)size, datatype_predefined(WEFT_BYTE), setup->leader,
                      setup->local);
}

/* The process that has the full error may be killed before it can print it. */
static const char *advice_for(int class_of_error)
{
    return class_of_error == WEFT_ERR_NO_MEM ? "it is out of memory" : "see its error";
}

/* Tells the group whether its leader has failed. */
static int broadcast_outcome(const struct intercomm_setup_state *setup, int leader_error)
{
    int class_of_error = error_class(leader_error);
    TRY(broadcast(setup, &class_of_error, sizeof class_of_error));
    if (leader_error || !class_of_error)
        return leader_error;
    return fail(class_of_error, "rank %d, the root or leader, could not join the other group; %s",
                setup->leader, advice_for(class_of_error));
}

static int broadcast_remote_group(struct intercomm_setup_state *setup)
{
    int64_t sizes[] = {setup->remote_size, (int64_t)setup->addresses.size};
    TRY(broadcast(setup, sizes, sizeof sizes));
    if (!setup->channel)
        TRY(allocate_members(setup, sizes[0]));
    TRY(broadcast(setup, setup->remote_members, sizes[0] * MEMBER_SIZE));
    if (sizes[1] == 0)
        return 0;
    if (!setup->channel)
        TRY(allocate_addresses(setup, sizes[1]));
    return broadcast(setup, setup->addresses.bytes, sizes[1]);
}

/* Gives the leader the highest error class that a member got from reading the addresses. */
static int read_addresses(struct intercomm_setup_state *setup, int *own_error, int *worst)
{
    *own_error = address_list_read(&setup->addresses);
    return weft_reduce(&(int){error_class(*own_error)}, worst, 1, datatype_predefined(WEFT_INT),
                       object_find(OBJECT_OP, WEFT_MAX), setup->leader, setup->local);
}

/* The leaders tell each other whether their groups could read the addresses. */
static int exchange_outcomes(struct leader_channel *channel, int local)
{
    int remote = 0;
    TRY(channel->sendrecv(channel, &local, sizeof local, &remote, sizeof remote));
    int worst = MAX(local, remote);
    return worst <= 0 ? 0
                      : fail(is_ft_error(worst) ? worst : WEFT_ERR_OTHER,
                             "a process could not take in the other group's addresses; %s",
                             advice_for(worst));
}

/* Transports reject connections from unknown processes, so nobody goes on until both groups have
 * added each other. The other leader waits for this one even after an `error` in the group's
 * collectives. */
static int add_remote_processes(struct intercomm_setup_state *setup, int error)
{
    int own_error = 0, worst = 0, leader_error = 0;
    if (!error)
        error = read_addresses(setup, &own_error, &worst);
    if (setup->channel)
        leader_error = exchange_outcomes(setup->channel, error ? error_class(error) : worst);
    TRY(error);
    int shared = broadcast_outcome(setup, leader_error);
    return own_error ? own_error : shared;
}

static int find_remote_processes(const struct intercomm_setup_state *setup, int *numbers)
{
    for (int rank = 0; rank < setup->remote_size; rank++) {
        numbers[rank] = process_find(&setup->remote_members[rank].name);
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

static int set_remote_group(const struct intercomm_setup_state *setup)
{
    int *numbers = calloc(setup->remote_size, sizeof *numbers);
    if (!numbers)
        return fail_no_memory("a communicator");
    struct group *remote;
    int error = find_remote_processes(setup, numbers);
    if (!error)
        error = group_from_list(numbers, setup->remote_size, setup->local->session, &remote);
    free(numbers);
    TRY(error);
    comm_set_groups(setup->inter, setup->local->group, remote);
    group_release(remote);
    TRY(check_disjoint(setup->inter->group, setup->inter->remote_group));
    return comm_set_contexts(setup->inter, &setup->remote_members->context, MEMBER_SIZE);
}

static int build(struct intercomm_setup_state *setup, int leader_error)
{
    int error = gather_members(setup);
    if (error)
        return setup->channel ? intercomm_setup_cancel(setup->channel, error) : error;
    if (setup->channel)
        leader_error = exchange_groups(setup);
    error = broadcast_outcome(setup, leader_error);
    if (leader_error)
        return error;
    if (!error)
        error = broadcast_remote_group(setup);
    TRY(setup->addresses.size > 0 ? add_remote_processes(setup, error) : error);
    return set_remote_group(setup);
}

int intercomm_setup(struct comm *local, int leader, struct leader_channel *channel,
                    int leader_error, struct comm **inter)
{
    bool has_channel = local->rank == leader && !leader_error;
    assert(!local->inter && (channel || !has_channel));
    struct intercomm_setup_state setup = {
        .local = local, .leader = leader, .channel = has_channel ? channel : NULL};
    TRY(comm_open(local->errhandler, true, &setup.inter));
    int error = build(&setup, leader_error);
    free(setup.members);
    free(setup.remote_members);
    if (!error && setup.addresses.size > 0)
        connected_pair_up(setup.inter);
    address_list_free(&setup.addresses);
    return comm_finish(setup.inter, error, inter);
}
