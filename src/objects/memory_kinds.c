#include "objects/memory_kinds.h"

#include "base/parameter.h"
#include "objects/session.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ASSERTION_KEY "mpi_assert_memory_alloc_kinds"

/* Each is a kind, and then its restrictors. CUDA's are from the MPI Forum's side document. */
static const char *const supported[] = {"mpi:alloc_mem:win_allocate:win_allocate_shared", "system",
                                        "cuda:host:device:managed"};
static const char ALL_KINDS[] = "mpi,system,cuda";

struct text {
    const char *start; /* NULL after the last item of a list */
    size_t length;
};

static struct text whole(const char *string)
{
    return (struct text){string, strlen(string)};
}

/* Takes the first item off a list, and drops the blanks around it. */
static struct text take_item(struct text *list, char separator)
{
    struct text item = *list;
    const char *end = memchr(item.start, separator, item.length);
    item.length = end ? (size_t)(end - item.start) : item.length;
    *list = end ? (struct text){end + 1, list->length - item.length - 1} : (struct text){0};
    while (item.length > 0 && strchr(" \t", item.start[item.length - 1]))
        item.length--;
    while (item.length > 0 && strchr(" \t", *item.start))
        item = (struct text){item.start + 1, item.length - 1};
    return item;
}

typedef int text_comparison(const char *left, const char *right, size_t length);

static bool has_item(struct text list, char separator, struct text wanted, text_comparison *compare)
{
    while (list.start) {
        struct text item = take_item(&list, separator);
        if (item.length == wanted.length && compare(item.start, wanted.start, item.length) == 0)
            return true;
    }
    return false;
}

static bool is_supported(struct text kind)
{
    struct text name = take_item(&kind, ':');
    for (size_t index = 0; index < COUNT_OF(supported); index++) {
        struct text restrictors = whole(supported[index]);
        if (!has_item(take_item(&restrictors, ':'), ':', name, strncasecmp))
            continue;
        while (kind.start)
            if (!has_item(restrictors, ':', take_item(&kind, ':'), strncasecmp))
                return false;
        return true;
    }
    return false;
}

int memory_kinds_describe_session(struct info *info, const struct session *session)
{
    char value[WEFT_MAX_INFO_VAL];
    size_t length = (size_t)sprintf(value, "%s", ALL_KINDS);
    struct text requested = whole(session && session->memory_kinds ? session->memory_kinds
                                                                   : parameters.memory_alloc_kinds);
    while (requested.start) {
        struct text kind = take_item(&requested, ',');
        if (is_supported(kind) && !has_item(whole(value), ',', kind, strncmp) &&
            length + 1 + kind.length < sizeof value)
            length += (size_t)sprintf(value + length, ",%.*s", (int)kind.length, kind.start);
    }
    return info_set(info, MEMORY_KINDS_KEY, value);
}

int memory_kinds_describe(struct info *info, const struct comm *comm)
{
    TRY(memory_kinds_describe_session(info, comm->session));
    return comm->memory_kinds ? info_set(info, ASSERTION_KEY, comm->memory_kinds) : 0;
}

void memory_kinds_take_assertion(struct comm *comm, const struct info *hints)
{
    const char *value = info_get(hints, ASSERTION_KEY);
    if (!value)
        return;
    for (struct text list = whole(value); *value && list.start;)
        if (!is_supported(take_item(&list, ',')))
            return;
    free(comm->memory_kinds);
    comm->memory_kinds = strdup(value); /* a hint may be dropped */
}
