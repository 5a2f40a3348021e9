#include "objects/error_code.h"

#include "base/index_set.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_ADDED = WEFT_ERR_LASTCODE + 1, REMOVED = -1, REMEMBERED_ERRORS = 4 };

static const struct predefined_class {
    int code;
    const char *name, *meaning;
} predefined[] = {
#define CLASS(name, meaning) {WEFT_##name, "MPI_" #name, meaning},
#define EXTENSION(name, meaning) {WEFT_##name, "MPIX_" #name, meaning},
#include "objects/error_classes.def"
#undef CLASS
#undef EXTENSION
};

/* Code FIRST_ADDED + n is at position n. A removed code's number is given out again, lowest first,
 * so processes that make the same calls get the same numbers. */
static struct added_code {
    int class_of_code; /* its own number if it is a class, or REMOVED */
    int member_count;  /* of a class: the codes that were added to it */
    char *string;
} * added;
static int added_count, added_capacity;
static struct index_set used_positions;

struct attribute_value last_used_error_code = {ATTRIBUTE_INTEGER, .integer = WEFT_ERR_LASTCODE};

/* The newest is first. */
static THREAD_LOCAL struct recent_error {
    const char *call;
    int error;
} recent[REMEMBERED_ERRORS];

static const struct predefined_class *find_predefined(int code)
{
    for (size_t i = 0; i < COUNT_OF(predefined); i++)
        if (predefined[i].code == code)
            return &predefined[i];
    return NULL;
}

static struct added_code *find_added(int code)
{
    if (code < FIRST_ADDED || code - FIRST_ADDED >= added_count)
        return NULL;
    struct added_code *entry = &added[code - FIRST_ADDED];
    return entry->class_of_code == REMOVED ? NULL : entry;
}

int error_code_class(int code)
{
    const struct added_code *entry = find_added(code);
    if (entry)
        return entry->class_of_code;
    return find_predefined(code) ? code : -1;
}

const char *error_code_name(int code)
{
    const struct predefined_class *known = find_predefined(code);
    return known ? known->name : NULL;
}

const char *error_code_meaning(int code)
{
    const struct predefined_class *known = find_predefined(code);
    if (known)
        return known->meaning;
    const struct added_code *entry = find_added(code);
    return entry && entry->string ? entry->string : "";
}

void error_code_remember(const char *call, int error)
{
    int displaced = 0;
    while (displaced < REMEMBERED_ERRORS - 1 &&
           error_class(recent[displaced].error) != error_class(error))
        displaced++;
    memmove(recent + 1, recent, displaced * sizeof *recent);
    recent[0] = (struct recent_error){call, error};
}

void error_code_describe(int code, char text[WEFT_MAX_ERROR_STRING])
{
    const char *name = error_code_name(code), *meaning = error_code_meaning(code);
    if (!name) {
        snprintf(text, WEFT_MAX_ERROR_STRING, "%s", meaning);
        return;
    }
    for (int i = 0; i < REMEMBERED_ERRORS; i++) {
        char detail[ERROR_DETAIL_SIZE] = "";
        if (recent[i].error < 0 && error_class(recent[i].error) == code)
            error_detail(recent[i].error, detail);
        if (*detail) {
            snprintf(text, WEFT_MAX_ERROR_STRING, "%s in %s: %s", name, recent[i].call, detail);
            return;
        }
    }
    snprintf(text, WEFT_MAX_ERROR_STRING, "%s: %s", name, meaning);
}

static int take_position(int *position)
{
    *position = (int)index_set_next_free(&used_positions, 0);
    if (*position == added_capacity) {
        int capacity = MAX(2 * added_capacity, 16);
        struct added_code *grown = reallocarray(added, capacity, sizeof *added);
        if (!grown)
            return fail_no_memory("an error code");
        added = grown;
        added_capacity = capacity;
    }
    return index_set_add(&used_positions, *position) ? 0 : fail_no_memory("an error code");
}

int error_code_add(int class_of_code, int *code)
{
    bool is_class = class_of_code == WEFT_UNDEFINED;
    if (!is_class && (class_of_code <= 0 || error_code_class(class_of_code) != class_of_code))
        return fail(WEFT_ERR_ARG,
                    "errorclass is %d; give a predefined class or one from MPI_Add_error_class",
                    class_of_code);
    int position;
    TRY(take_position(&position));
    struct added_code *added_class = find_added(class_of_code);
    if (added_class)
        added_class->member_count++;
    *code = FIRST_ADDED + position;
    added[position] = (struct added_code){.class_of_code = is_class ? *code : class_of_code};
    added_count = MAX(added_count, position + 1);
    last_used_error_code.integer = WEFT_ERR_LASTCODE + added_count;
    return 0;
}

static int refuse_code(int code, const char *origin)
{
    return fail(WEFT_ERR_ARG, "%d did not come from %s, or has been removed", code, origin);
}

int error_code_remove(int code, bool is_class)
{
    struct added_code *entry = find_added(code);
    if (!entry || is_class != (entry->class_of_code == code))
        return refuse_code(code, is_class ? "MPI_Add_error_class" : "MPI_Add_error_code");
    if (entry->member_count > 0)
        return fail(WEFT_ERR_ARG, "class %d still has %d codes; call MPI_Remove_error_code first",
                    code, entry->member_count);
    if (entry->string)
        return fail(WEFT_ERR_ARG, "%d still has a string; call MPI_Remove_error_string first",
                    code);
    struct added_code *added_class = is_class ? NULL : find_added(entry->class_of_code);
    if (added_class)
        added_class->member_count--;
    entry->class_of_code = REMOVED;
    index_set_remove(&used_positions, code - FIRST_ADDED);
    while (added_count > 0 && added[added_count - 1].class_of_code == REMOVED)
        added_count--;
    last_used_error_code.integer = WEFT_ERR_LASTCODE + added_count;
    return 0;
}

int error_code_set_string(int code, const char *string)
{
    struct added_code *entry = find_added(code);
    if (!entry)
        return refuse_code(code, "MPI_Add_error_class or MPI_Add_error_code");
    if (!string && !entry->string)
        return fail(WEFT_ERR_ARG, "%d has no string to remove", code);
    if (string && strnlen(string, WEFT_MAX_ERROR_STRING) == WEFT_MAX_ERROR_STRING)
        return fail(WEFT_ERR_ARG, "the string is too long; keep it below MPI_MAX_ERROR_STRING");
    char *copy = string ? strdup(string) : NULL;
    if (string && !copy)
        return fail_no_memory("an error string");
    free(entry->string);
    entry->string = copy;
    return 0;
}
