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

int group_rank_of(const struct group *group, int process)
{
    if (group->members) {
        for (int rank = 0; rank < group->size; rank++)
            if (group->members[rank] == process)
                return rank;
        return WEFT_UNDEFINED;
    }
    int distance = process - group->first, rank = distance / group->stride;
    return distance % group->stride == 0 && rank >= 0 && rank < group->size ? rank : WEFT_UNDEFINED;
}

/* The list of members, if `initial` has one, is copied to just behind the record. */
static int create(struct group initial, struct group **result)
{
    if (initial.size == 0) {
        *result = &empty;
        return 0;
    }
    size_t list_size = initial.members ? (size_t)initial.size * sizeof *initial.members : 0;
    struct group *group = malloc(sizeof *group + list_size);
    if (!group)
        return fail_no_memory("a group");
    *group = initial;
    if (initial.members)
        group->members = memcpy(group + 1, initial.members, list_size);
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

void group_release(struct group *group)
{
    assert(group == &empty || group->object.references > 0);
    if (group != &empty && --group->object.references == 0) {
        object_unregister(OBJECT_GROUP, &group->object);
        session_release(group->session);
        free(group);
    }
}

struct group_member {
    int process, rank;
};

static int compare_processes(const void *one, const void *other)
{
    return ((const struct group_member *)one)->process -
           ((const struct group_member *)other)->process;
}

static int translate_by_search(const struct group *from, const struct group *to, int *ranks)
{
    struct group_member *sorted = reallocarray(NULL, to->size, sizeof *sorted);
    if (!sorted)
        return fail_no_memory("the ranks of a group");
    for (int rank = 0; rank < to->size; rank++)
        sorted[rank] = (struct group_member){to->members[rank], rank};
    qsort(sorted, to->size, sizeof *sorted, compare_processes);
    for (int rank = 0; rank < from->size; rank++) {
        struct group_member wanted = {.process = group_process(from, rank)};
        const struct group_member *found =
            bsearch(&wanted, sorted, to->size, sizeof *sorted, compare_processes);
        ranks[rank] = found ? found->rank : WEFT_UNDEFINED;
    }
    free(sorted);
    return 0;
}

int group_translate(const struct group *from, const struct group *to, int **ranks)
{
    int *result = reallocarray(NULL, MAX(from->size, 1), sizeof *result);
    if (!result)
        return fail_no_memory("the ranks of a group");
    int error = 0;
    if (to->members)
        error = translate_by_search(from, to, result);
    else
        for (int rank = 0; rank < from->size; rank++)
            result[rank] = group_rank_of(to, group_process(from, rank));
    if (error)
        free(result);
    else
        *ranks = result;
    return error;
}

int group_compare(const struct group *one, const struct group *other, int *result)
{
    *result = one->size == other->size ? WEFT_IDENT : WEFT_UNEQUAL;
    if (one == other || *result == WEFT_UNEQUAL)
        return 0;
    int *ranks;
    TRY(group_translate(one, other, &ranks));
    for (int rank = 0; rank < one->size && *result != WEFT_UNEQUAL; rank++)
        if (ranks[rank] != rank)
            *result = ranks[rank] == WEFT_UNDEFINED ? WEFT_UNEQUAL : WEFT_SIMILAR;
    free(ranks);
    return 0;
}
