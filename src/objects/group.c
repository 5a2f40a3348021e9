#include "objects/group.h"

#include "base/error.h"
#include "bootstrap/bootstrap.h"
#include "objects/session.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static struct group empty = {.rank = WEFT_UNDEFINED, .stride = 1};

__attribute__((constructor)) static void predefine_empty_group(void)
{
    object_predefine(OBJECT_GROUP, &empty.object, WEFT_GROUP_EMPTY);
}

/* In a group with a list: the rank of the member that has `position` lower processes. */
static int rank_in_order(const struct group *group, int position)
{
    return group->by_process ? group->by_process[position] : position;
}

static int search_members(const struct group *group, int process)
{
    for (int low = 0, high = group->size; low < high;) {
        int middle = low + (high - low) / 2, rank = rank_in_order(group, middle);
        if (group->members[rank] == process)
            return rank;
        if (group->members[rank] < process)
            low = middle + 1;
        else
            high = middle;
    }
    return WEFT_UNDEFINED;
}

int group_rank_of(const struct group *group, int process)
{
    if (group->members)
        return search_members(group, process);
    int distance = process - group->first, rank = distance / group->stride;
    return distance % group->stride == 0 && rank >= 0 && rank < group->size ? rank : WEFT_UNDEFINED;
}

static bool is_rising(const int *members, int size)
{
    for (int rank = 1; rank < size; rank++)
        if (members[rank] < members[rank - 1])
            return false;
    return true;
}

static int compare_processes(const void *one, const void *other, void *list)
{
    const int *members = list;
    return members[*(const int *)one] - members[*(const int *)other];
}

static void sort_by_process(struct group *group)
{
    group->by_process = group->members + group->size;
    for (int rank = 0; rank < group->size; rank++)
        group->by_process[rank] = rank;
    qsort_r(group->by_process, group->size, sizeof(int), compare_processes, group->members);
}

/* The list of members, if `initial` has one, is copied to just behind the record. */
static int create(struct group initial, struct group **result)
{
    if (initial.size == 0) {
        *result = &empty;
        return 0;
    }
    size_t list_size = initial.members ? (size_t)initial.size * sizeof *initial.members : 0;
    bool needs_sorting = initial.members && !is_rising(initial.members, initial.size);
    struct group *group = malloc(sizeof *group + (needs_sorting ? 2 : 1) * list_size);
    if (!group)
        return fail_no_memory("a group");
    *group = initial;
    if (initial.members)
        group->members = memcpy(group + 1, initial.members, list_size);
    if (needs_sorting)
        sort_by_process(group);
    group->rank = group_rank_of(group, this_job.rank);
    int error = object_register(OBJECT_GROUP, &group->object);
    if (error) {
        free(group);
        return error;
    }
    session_retain(group->session);
    *result = group;
    return 0;
}

int group_from_range(int first, int stride, int size, struct session *session, struct group **group)
{
    return create(
        (struct group){
            .size = size, .first = first, .stride = size > 1 ? stride : 1, .session = session},
        group);
}

int group_from_list(const int *members, int size, struct session *session, struct group **group)
{
    int stride = size > 1 ? members[1] - members[0] : 1;
    for (int rank = 2; rank < size; rank++)
        if (members[rank] - members[rank - 1] != stride)
            return create(
                (struct group){.size = size, .members = (int *)members, .session = session}, group);
    return group_from_range(size > 0 ? members[0] : 0, stride, size, session, group);
}

int group_first_members(struct group *whole, int count, struct group **group)
{
    assert(count >= 0 && count <= whole->size);
    if (count == whole->size) {
        *group = group_retain(whole);
        return 0;
    }
    if (whole->members)
        return group_from_list(whole->members, count, whole->session, group);
    return group_from_range(whole->first, whole->stride, count, whole->session, group);
}

void group_release(struct group *group)
{
    assert(group == &empty || group->object.references > 0);
    if (group != &empty && --group->object.references == 0) {
        object_unregister(OBJECT_GROUP, &group->object);
        session_release(group->session);
        free(group->host_map);
        free(group);
    }
}

int group_translate(const struct group *from, const struct group *to, int **ranks)
{
    int *result = reallocarray(NULL, MAX(from->size, 1), sizeof *result);
    if (!result)
        return fail_no_memory("the ranks of a group");
    for (int rank = 0; rank < from->size; rank++)
        result[rank] = group_rank_of(to, group_process(from, rank));
    *ranks = result;
    return 0;
}

int group_compare(const struct group *one, const struct group *other, int *result)
{
    *result = one->size == other->size ? WEFT_IDENT : WEFT_UNEQUAL;
    if (one == other || *result == WEFT_UNEQUAL)
        return 0;
    for (int rank = 0; rank < one->size && *result != WEFT_UNEQUAL; rank++) {
        int process = group_process(one, rank);
        if (process != group_process(other, rank))
            *result = group_rank_of(other, process) == WEFT_UNDEFINED ? WEFT_UNEQUAL : WEFT_SIMILAR;
    }
    return 0;
}

bool group_is_of_this_job(const struct group *group)
{
    if (group->size == 0)
        return true;
    int last = group->size - 1;
    int highest = group->members ? rank_in_order(group, last) : group->stride > 0 ? last : 0;
    return group_process(group, highest) < this_job.size;
}
