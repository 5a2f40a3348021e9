#include "core/group.h"

#include "base/error.h"
#include "boot/boot.h"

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

/* The list of members, if `shape` has one, is copied to just behind the record. */
static int create(struct group shape, struct group **result)
{
    if (shape.size == 0) {
        *result = &empty;
        return 0;
    }
    size_t list_size = shape.members ? (size_t)shape.size * sizeof *shape.members : 0;
    struct group *group = malloc(sizeof *group + list_size);
    if (!group)
        return fail_no_memory("a group");
    *group = shape;
    if (shape.members)
        group->members = memcpy(group + 1, shape.members, list_size);
    group->rank = group_rank_of(group, boot_job.rank);
    int error = object_register(OBJECT_GROUP, &group->object);
    if (error) {
        free(group);
        return error;
    }
    *result = group;
    return 0;
}

int group_from_range(int first, int stride, int size, struct group **group)
{
    return create((struct group){.size = size, .first = first, .stride = size > 1 ? stride : 1},
                  group);
}

int group_from_list(const int *members, int size, struct group **group)
{
    int stride = size > 1 ? members[1] - members[0] : 1;
    for (int rank = 2; rank < size; rank++)
        if (members[rank] - members[rank - 1] != stride)
            return create((struct group){.size = size, .members = (int *)members}, group);
    return group_from_range(size > 0 ? members[0] : 0, stride, size, group);
}

void group_release(struct group *group)
{
    if (group != &empty && --group->object.references == 0) {
        object_unregister(OBJECT_GROUP, &group->object);
        free(group);
    }
}
