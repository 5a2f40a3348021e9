/* The MPI functions for groups. */
#include "comm/calls.h"
#include "objects/group.h"

#include <stdlib.h>

int weft_group_size(struct group *group, int *size)
{
    *size = group->size;
    return 0;
}

int weft_group_rank(struct group *group, int *rank)
{
    *rank = group->rank;
    return 0;
}

int weft_group_free(struct group **group)
{
    group_release(*group);
    *group = NULL;
    return 0;
}

int weft_group_compare(struct group *group1, struct group *group2, int *result)
{
    return group_compare(group1, group2, result);
}

static int check_rank(const struct group *group, int64_t rank)
{
    if (rank >= 0 && rank < group->size)
        return 0;
    return fail(WEFT_ERR_RANK, "there is no rank %lld in a group of %d; ranks count from 0",
                (long long)rank, group->size);
}

int weft_group_translate_ranks(struct group *group1, int n, const int *ranks1, struct group *group2,
                               int *ranks2)
{
    for (int i = 0; i < n; i++)
        if (ranks1[i] != WEFT_PROC_NULL)
            TRY(check_rank(group1, ranks1[i]));
    for (int i = 0; i < n; i++) {
        int rank = ranks1[i];
        if (rank == WEFT_PROC_NULL)
            ranks2[i] = rank;
        else
            ranks2[i] = group_rank_of(group2, group_process(group1, rank));
    }
    return 0;
}

/* The first `head` members of `other`, and then those of `tested` that are in `other`, or that are
 * not. */
static int combine(int head, const struct group *tested, const struct group *other, bool in_other,
                   struct group **result)
{
    if (tested->size > 0 && other->size > 0 && tested->session != other->session)
        return fail(WEFT_ERR_GROUP,
                    "the groups derive from different sessions; take both from one");
    int size = 0;
    int *members = calloc((size_t)tested->size + head + 1, sizeof *members);
    if (!members)
        return fail_no_memory("a group");
    for (int rank = 0; rank < head; rank++)
        members[size++] = group_process(other, rank);
    for (int rank = 0; rank < tested->size; rank++)
        if ((group_rank_of(other, group_process(tested, rank)) != WEFT_UNDEFINED) == in_other)
            members[size++] = group_process(tested, rank);
    int error =
        group_from_list(members, size, (tested->size > 0 ? tested : other)->session, result);
    free(members);
    return error;
}

int weft_group_union(struct group *group1, struct group *group2, struct group **newgroup)
{
    return combine(group1->size, group2, group1, false, newgroup);
}

int weft_group_intersection(struct group *group1, struct group *group2, struct group **newgroup)
{
    return combine(0, group1, group2, true, newgroup);
}

int weft_group_difference(struct group *group1, struct group *group2, struct group **newgroup)
{
    return combine(0, group1, group2, false, newgroup);
}

/* Distinct ranks of a group, in the order in which the program named them. */
struct rank_selection {
    const struct group *group;
    int count;
    int *processes;
    bool *chosen; /* by rank */
};

static int selection_add(struct rank_selection *selection, int64_t rank)
{
    TRY(check_rank(selection->group, rank));
    if (selection->chosen[rank])
        return fail(WEFT_ERR_RANK, "rank %d is named twice; name each rank once", (int)rank);
    selection->chosen[rank] = true;
    selection->processes[selection->count++] = group_process(selection->group, (int)rank);
    return 0;
}

static int add_rank(struct rank_selection *selection, const void *ranks, int position)
{
    return selection_add(selection, ((const int *)ranks)[position]);
}

static int add_range(struct rank_selection *selection, const void *ranges, int position)
{
    const int *range = ((const int(*)[3])ranges)[position];
    int first = range[0], last = range[1], stride = range[2];
    if (stride == 0 || (stride > 0 ? first > last : first < last))
        return fail(WEFT_ERR_ARG, "a stride of %d does not lead from rank %d to rank %d", stride,
                    first, last);
    for (int64_t rank = first; stride > 0 ? rank <= last : rank >= last; rank += stride)
        TRY(selection_add(selection, rank));
    return 0;
}

static void selection_invert(struct rank_selection *selection)
{
    selection->count = 0;
    for (int rank = 0; rank < selection->group->size; rank++)
        if (!selection->chosen[rank])
            selection->processes[selection->count++] = group_process(selection->group, rank);
}

static int select_members(const struct group *group, int n, const void *items,
                          int (*add)(struct rank_selection *, const void *items, int position),
                          bool include, struct group **result)
{
    size_t room = (size_t)group->size + 1;
    struct rank_selection selection = {.group = group,
                                       .processes = reallocarray(NULL, room, sizeof(int)),
                                       .chosen = calloc(room, sizeof(bool))};
    int error = selection.processes && selection.chosen ? 0 : fail_no_memory("a group");
    for (int i = 0; i < n && !error; i++)
        error = add(&selection, items, i);
    if (!error && !include)
        selection_invert(&selection);
    if (!error)
        error = group_from_list(selection.processes, selection.count, group->session, result);
    free(selection.processes);
    free(selection.chosen);
    return error;
}

int weft_group_incl(struct group *group, int n, const int *ranks, struct group **newgroup)
{
    return select_members(group, n, ranks, add_rank, true, newgroup);
}

int weft_group_excl(struct group *group, int n, const int *ranks, struct group **newgroup)
{
    return select_members(group, n, ranks, add_rank, false, newgroup);
}

int weft_group_range_incl(struct group *group, int n, int ranges[][3], struct group **newgroup)
{
    return select_members(group, n, ranges, add_range, true, newgroup);
}

int weft_group_range_excl(struct group *group, int n, int ranges[][3], struct group **newgroup)
{
    return select_members(group, n, ranges, add_range, false, newgroup);
}
