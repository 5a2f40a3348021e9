#include "comm/construct.h"

#include "base/object_name.h"
#include "bootstrap/bootstrap.h"
#include "objects/topology.h"
#include "p2p/comm_failure.h"
#include "p2p/peer/peer.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static void destroy(struct comm *comm)
{
    for (int slot = comm_extensions.count; slot-- > 0;)
        if (comm_extensions.by_slot[slot]->destroy)
            comm_extensions.by_slot[slot]->destroy(comm);
    if (comm->local)
        comm_release(comm->local);
    if (comm->context) {
        comm->context->comm = NULL;
        context_close(comm->context);
    }
    if (comm->group) {
        for (int slot = comm_extensions.count; slot-- > 0;)
            if (comm_extensions.by_slot[slot]->drops_groups)
                comm_extensions.by_slot[slot]->drops_groups(comm);
        group_release(comm->group);
        group_release(comm->remote_group);
    }
    if (comm->topology && --comm->topology->references == 0)
        free(comm->topology);
    errhandler_release(comm->errhandler);
    object_unregister(OBJECT_COMM, &comm->object);
    free(comm->remote_contexts);
    free(comm->name);
    free(comm->memory_kinds);
    free(comm);
}

/* Index 0 asks for any free one. */
static int allocate(struct errhandler *errhandler, uint32_t index, struct comm **result)
{
    /* Each message changes its count of references, and another thread may use the next one. */
    struct comm *comm = aligned_alloc(2 * CACHE_LINE, round_up(sizeof *comm, 2 * CACHE_LINE));
    if (!comm)
        return fail_no_memory("a communicator");
    *comm = (struct comm){.destroy = destroy};
    int error = 0;
    if (index)
        object_predefine(OBJECT_COMM, &comm->object, index);
    else
        error = object_register(OBJECT_COMM, &comm->object);
    if (error) {
        free(comm);
        return error;
    }
    comm->errhandler = errhandler_retain(errhandler);
    *result = comm;
    return 0;
}

int comm_open(struct errhandler *errhandler, bool inter, struct comm **comm)
{
    struct comm *made;
    TRY(allocate(errhandler, 0, &made));
    made->inter = inter;
    int error = inter ? allocate(errhandler, 0, &made->local) : 0;
    if (!error)
        error = inter ? contexts_open_on_one_vci(&made->context, &made->local->context)
                      : context_open(&made->context);
    if (!error)
        made->context->comm = made;
    if (!error && inter)
        made->local->context->comm = made;
    return comm_finish(made, error, comm);
}

void comm_set_groups(struct comm *comm, struct group *group, struct group *remote_group)
{
    assert(!comm->group);
    assert(comm->inter || group == remote_group);
    comm->group = group_retain(group);
    comm->remote_group = group_retain(remote_group);
    comm->rank = group->rank;
    comm->size = group->size;
    comm->remote_size = remote_group->size;
    comm->session = group->session;
    for (int slot = 0; slot < comm_extensions.count; slot++)
        if (comm_extensions.by_slot[slot]->has_groups)
            comm_extensions.by_slot[slot]->has_groups(comm);
    if (comm->local && !comm->local->group)
        comm_set_groups(comm->local, group, group);
}

static const struct context_id *id_at(const struct context_id *first, size_t spacing, int rank)
{
    return (const struct context_id *)((const char *)first + rank * spacing);
}

static int copy_contexts(struct comm *comm, const struct context_id *first, size_t spacing)
{
    comm->common_context = *first;
    int equal = 1;
    while (equal < comm->remote_size && !memcmp(id_at(first, spacing, equal), first, sizeof *first))
        equal++;
    if (equal == comm->remote_size)
        return 0;
    comm->remote_contexts = reallocarray(NULL, comm->remote_size, sizeof *first);
    if (!comm->remote_contexts)
        return fail_no_memory("a communicator");
    for (int rank = 0; rank < comm->remote_size; rank++)
        comm->remote_contexts[rank] = *id_at(first, spacing, rank);
    return 0;
}

static int mark_addressed(struct comm *comm)
{
    comm->has_remote_contexts = true;
    struct comm *whole = comm->context->comm;
    if (!comm_is_ready(whole))
        return 0;
    for (int slot = 0; slot < comm_extensions.count; slot++)
        if (comm_extensions.by_slot[slot]->is_ready)
            TRY(comm_extensions.by_slot[slot]->is_ready(whole));
    return 0;
}

int comm_set_contexts(struct comm *comm, const struct context_id *first, size_t spacing)
{
    assert(comm->remote_size > 0 && !comm->has_remote_contexts);
    TRY(copy_contexts(comm, first, spacing));
    return mark_addressed(comm);
}

int comm_set_common_context(struct comm *comm)
{
    assert(comm->remote_size > 0 && !comm->has_remote_contexts);
    comm->common_context = comm->context->id;
    return mark_addressed(comm);
}

int comm_finish(struct comm *comm, int error, struct comm **result)
{
    if (error)
        comm_release(comm);
    else
        *result = comm;
    return error;
}

void comm_set_child(struct comm *parent, struct comm *child)
{
    parent->child = child;
    if (child && parent->closed_error)
        comm_close(child, parent->closed_channels, parent->closed_error);
}

int comm_predefine(uint32_t index, struct comm **comm)
{
    assert(index == WEFT_COMM_WORLD || index == WEFT_COMM_SELF);
    bool world = index == WEFT_COMM_WORLD;
    struct comm *made;
    TRY(allocate(errhandler_initial(), index, &made));
    made->common_context.slot = world ? CONTEXT_WORLD : CONTEXT_SELF;
    made->context = context_find(made->common_context);
    made->context->comm = made;
    struct group *group;
    int error =
        group_from_range(world ? 0 : this_job.rank, 1, world ? this_job.size : 1, NULL, &group);
    if (!error) {
        comm_set_groups(made, group, group);
        group_release(group);
        error = object_name_set(&made->name, world ? "MPI_COMM_WORLD" : "MPI_COMM_SELF");
    }
    return comm_finish(made, error ? error : mark_addressed(made), comm);
}

int comm_require_intra(const struct comm *comm)
{
    if (!comm->inter)
        return 0;
    return fail(WEFT_ERR_COMM, "this call does not take an intercommunicator; give it an "
                               "intracommunicator, such as one from MPI_Intercomm_merge");
}

int comm_require_inter(const struct comm *comm)
{
    if (comm->inter)
        return 0;
    return fail(WEFT_ERR_COMM, "this call takes only an intercommunicator; MPI_Comm_test_inter "
                               "tells which sort a communicator is");
}

int comm_require_subgroup(const struct comm *comm, const struct group *group)
{
    if (group->size > 0 && group->session != comm->session)
        return fail(WEFT_ERR_GROUP, "the group and the communicator derive from different "
                                    "sessions; take the group from MPI_Comm_group");
    for (int rank = 0; rank < group->size; rank++)
        if (group_rank_of(comm->group, group_process(group, rank)) == WEFT_UNDEFINED)
            return fail(WEFT_ERR_GROUP,
                        "rank %d of the group is not in the communicator; give a subset of the "
                        "group that MPI_Comm_group returns",
                        rank);
    return 0;
}

bool process_precedes(int one, int other)
{
    struct weft_name a = process_name(one), b = process_name(other);
    return a.job != b.job ? a.job < b.job : a.rank < b.rank;
}
