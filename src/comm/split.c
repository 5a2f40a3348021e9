#include "comm/split.h"

#include "coll/coll.h"
#include "comm/calls.h"
#include "comm/record.h"
#include "datatype/datatype.h"

#include <stdlib.h>
#include <string.h>

/* Up to this many processes, a split needs no memory from the heap for its own work. */
enum { FEW_PROCESSES = 8 };

/* What each process tells all the others. */
struct vote {
    int64_t color;
    int key, rank;
    struct context_id context;
};

/* The votes of one group, and the processes of those that are kept. */
struct poll {
    int count;
    struct vote *votes;
    int *processes;
    struct vote few_votes[FEW_PROCESSES];
    int few_processes[FEW_PROCESSES];
};

static int poll_open(struct poll *poll, int count)
{
    poll->count = count;
    poll->votes = poll->few_votes;
    poll->processes = poll->few_processes;
    if (count <= FEW_PROCESSES)
        return 0;
    poll->votes = reallocarray(NULL, count, sizeof(struct vote) + sizeof(int));
    if (!poll->votes)
        return fail_no_memory("a communicator");
    poll->processes = (int *)(poll->votes + count);
    return 0;
}

static void poll_close(struct poll *poll)
{
    if (poll->votes != poll->few_votes)
        free(poll->votes);
}

/* Gathers the votes of the remote group. `child` is NULL at a process that joins nothing. */
static int gather_votes(struct comm *parent, int64_t color, int key, const struct comm *child,
                        struct vote *votes)
{
    struct datatype *bytes = datatype_predefined(WEFT_BYTE);
    struct vote own = {.color = color, .key = key, .rank = parent->rank};
    if (child)
        own.context = child->context->id;
    return weft_allgather(&own, sizeof own, bytes, votes, sizeof own, bytes, parent);
}

static int compare_votes(const void *one, const void *other)
{
    const struct vote *a = one, *b = other;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return a->rank - b->rank;
}

/* Leaves only the votes for this colour, in their new order, and makes their group. */
static int count_votes(struct poll *poll, const struct comm *parent, int64_t color,
                       struct group **group)
{
    int kept = 0;
    for (int rank = 0; rank < poll->count; rank++)
        if (poll->votes[rank].color == color) {
            poll->votes[kept] = poll->votes[rank];
            poll->votes[kept++].rank = rank;
        }
    qsort(poll->votes, kept, sizeof *poll->votes, compare_votes);
    for (int i = 0; i < kept; i++)
        poll->processes[i] = group_process(parent->remote_group, poll->votes[i].rank);
    return group_from_list(poll->processes, kept, parent->session, group);
}

/* Gives the child, if there is one, its remote group and that group's contexts. */
static int split_side(struct comm *parent, int64_t color, int key, struct comm *child)
{
    struct poll poll;
    TRY(poll_open(&poll, parent->remote_size));
    struct group *group = NULL;
    int error = gather_votes(parent, color, key, child, poll.votes);
    if (!error && child)
        error = count_votes(&poll, parent, color, &group);
    if (group) {
        comm_set_groups(child, child->inter ? child->local->group : group, group);
        group_release(group);
        if (child->remote_size > 0)
            error = comm_set_contexts(child, &poll.votes->context, sizeof *poll.votes);
    }
    poll_close(&poll);
    return error;
}

static int split_sides(struct comm *parent, int64_t color, int key, struct comm *child)
{
    if (parent->inter)
        TRY(split_side(parent->local, color, key, child ? child->local : NULL));
    return split_side(parent, color, key, child);
}

int comm_split(struct comm *parent, int64_t color, int key, struct comm **part)
{
    *part = NULL;
    if (color < 0)
        return split_sides(parent, color, key, NULL);
    struct comm *child;
    TRY(comm_open(parent->errhandler, parent->inter, &child));
    int error = split_sides(parent, color, key, child);
    if (error || child->remote_size > 0)
        return comm_finish(child, error, part);
    comm_release(child); /* nobody on the other side has this colour */
    return 0;
}

int weft_comm_split(struct comm *comm, int color, int key, struct comm **newcomm)
{
    if (color < 0 && color != WEFT_UNDEFINED)
        return fail(WEFT_ERR_ARG, "color is %d, but must be MPI_UNDEFINED or not negative", color);
    return comm_split(comm, color, key, newcomm);
}

int weft_comm_create(struct comm *comm, struct group *group, struct comm **newcomm)
{
    TRY(comm_require_subgroup(comm, group));
    if (group->rank == WEFT_UNDEFINED)
        return comm_split(comm, WEFT_UNDEFINED, 0, newcomm);
    /* Processes may bring different groups, as long as those have no member in common. */
    int color = comm->inter ? 0 : group_rank_of(comm->group, group_process(group, 0));
    return comm_split(comm, color, group->rank, newcomm);
}

/* The group that said "high" goes last. If both or neither did, both sides must still agree. */
static bool goes_last(const struct comm *inter, bool high, bool remote_high)
{
    if (high != remote_high)
        return high;
    return process_precedes(group_process(inter->remote_group, 0), group_process(inter->group, 0));
}

static int merge(struct comm *inter, bool high, struct poll *poll, struct comm *merged)
{
    struct vote *votes = poll->votes;
    TRY(gather_votes(inter, high, 0, merged, votes));
    bool last = goes_last(inter, high, votes[0].color);
    int local_start = last ? inter->remote_size : 0, remote_start = last ? 0 : inter->size;
    memmove(votes + remote_start, votes, inter->remote_size * sizeof *votes);
    TRY(gather_votes(inter->local, high, 0, merged, votes + local_start));

    for (int rank = 0; rank < inter->size; rank++)
        poll->processes[local_start + rank] = group_process(inter->group, rank);
    for (int rank = 0; rank < inter->remote_size; rank++)
        poll->processes[remote_start + rank] = group_process(inter->remote_group, rank);
    struct group *group;
    TRY(group_from_list(poll->processes, poll->count, inter->session, &group));
    comm_set_groups(merged, group, group);
    group_release(group);
    return comm_set_contexts(merged, &votes->context, sizeof *votes);
}

int weft_intercomm_merge(struct comm *intercomm, bool high, struct comm **newintracomm)
{
    TRY(comm_require_inter(intercomm));
    struct comm *merged;
    TRY(comm_open(intercomm->errhandler, false, &merged));
    struct poll poll;
    int error = poll_open(&poll, intercomm->size + intercomm->remote_size);
    if (!error)
        error = merge(intercomm, high, &poll, merged);
    poll_close(&poll);
    return comm_finish(merged, error, newintracomm);
}
