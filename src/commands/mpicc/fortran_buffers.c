/* gfortran 12 has two faults in passing an array to a BIND(C) procedure. The listing shows both,
 * so a compiler that does not have them is not affected.
 *
 * For `b%y`, where b is allocatable or a pointer and has no subscripts, it moves b itself:
 *     b.data = (void * restrict) &(*(struct t[0:] * restrict) b.data)[0].y;
 * For `p(2:)`, after `p => a%y`, it finds the start as if the elements had no gaps:
 *     p.span = 20;  ...  parm.1.span = p.span;  ...  parm.1.data = p.data + (... * 4);
 * Without BIND(C), a copy shows as:
 *     mpi_irecv_f08ts (&atmp.1, ...
 */
#include "commands/mpicc/fortran_buffers.h"

#include "base/error.h"
#include "commands/common/command.h"
#include "commands/mpicc/in_place_calls.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_SIZE = 256 };

/* A pointer, and the bytes between the elements that it was last aimed at. */
struct fortran_pointer {
    char name[NAME_SIZE];
    long span;
};

struct tree_dump {
    const char *source;
    void *pointers;             /* a tree of search.h, for the current procedure */
    char descriptor[NAME_SIZE]; /* of the last section that was made of a pointer */
    struct fortran_pointer sectioned;
    char moved[NAME_SIZE]; /* the array that the line before has moved */
    char aimed[NAME_SIZE]; /* the pointer that the line before has aimed at parts of elements */
    /* What is wrong with an argument of the next call, if anything. */
    const char *fault;
    char array[NAME_SIZE];
    bool has_copy;
};

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* For a line `NAME.FIELD = VALUE` or `NAME->FIELD = VALUE`, gives the value. */
static const char *assigned(const char *line, const char *field, char name[NAME_SIZE])
{
    const char *equals = strstr(line, " = ");
    size_t length = equals ? (size_t)(equals - line) : 0, ending = strlen(field);
    if (length < ending + 2 || length >= NAME_SIZE || memcmp(equals - ending, field, ending) != 0)
        return NULL;
    length -= ending + 1;
    if (line[length] != '.' && line[length] != '>')
        return NULL;
    snprintf(name, NAME_SIZE, "%.*s", (int)length - (line[length] == '>'), line);
    return equals + strlen(" = ");
}

/* The span of the pointer that a value such as `p.span;` names; 0 if it is not known. */
static struct fortran_pointer pointer_in(struct tree_dump *listing, const char *value)
{
    struct fortran_pointer pointer = {0};
    const char *end = strstr(value, ".span;");
    snprintf(pointer.name, NAME_SIZE, "%.*s", end ? (int)(end - value) : 0, value);
    struct fortran_pointer **known = tfind(&pointer, &listing->pointers, compare_names);
    return known ? **known : pointer;
}

static int note_span(struct tree_dump *listing, const char *line)
{
    struct fortran_pointer pointer = {0};
    const char *value = assigned(line, "span", pointer.name);
    if (!value)
        return 0;
    if (strncmp(pointer.name, "parm.", 5) == 0) {
        strcpy(listing->descriptor, pointer.name);
        listing->sectioned = pointer_in(listing, value);
        return 0;
    }
    if (isdigit(*value))
        pointer.span = strtol(value, NULL, 10);
    else if (strcmp(listing->aimed, pointer.name) == 0)
        pointer.span = LONG_MAX;
    else
        pointer.span = pointer_in(listing, value).span;
    struct fortran_pointer *copy = malloc(sizeof *copy), **known = NULL;
    if (copy) {
        *copy = pointer;
        known = tsearch(copy, &listing->pointers, compare_names);
    }
    if (!known || *known != copy)
        free(copy);
    if (!known)
        return fail_no_memory("a list of Fortran pointers");
    (*known)->span = pointer.span;
    return 0;
}

static void note_fault(struct tree_dump *listing, const char *array, const char *fault)
{
    strcpy(listing->array, array);
    listing->fault = fault;
}

/* The lines that fill in a C descriptor. */
static void note_argument(struct tree_dump *listing, const char *line)
{
    char name[NAME_SIZE];
    const char *value;
    if (*listing->moved)
        note_fault(listing, listing->moved,
                   "gfortran would damage that array; give it subscripts, as in a(:)%x for a%x");
    if ((value = assigned(line, "base_addr", name))) {
        snprintf(name, NAME_SIZE, "%.200s.data;", listing->descriptor);
        if (!strstr(value, name))
            listing->sectioned.span = 0;
    } else if ((value = assigned(line, "elem_len", name)) && isdigit(*value) &&
               listing->sectioned.span > strtol(value, NULL, 10)) {
        note_fault(listing, listing->sectioned.name,
                   "gfortran would give a wrong address for a section of that pointer; pass the "
                   "whole pointer, or a section of its target, such as a(2:)%x");
    }
}

/* Whether an address is that of a complex part, or ends in a component, as `.y;` or `.z[1];`. */
static bool is_part(const char *value)
{
    return strstr(value, "PART_EXPR") || fnmatch("*&*[[:alnum:]_];\n", value, 0) == 0 ||
           fnmatch("*&*[[:alnum:]_][[]+([0-9])];\n", value, FNM_EXTMATCH) == 0;
}

static void note_move(struct tree_dump *listing, const char *line)
{
    char name[NAME_SIZE];
    const char *value = assigned(line, "data", name);
    *listing->moved = '\0';
    strcpy(listing->aimed, value && is_part(value) ? name : "");
    if (value && strncmp(name, "parm.", 5) != 0 && strchr(value, '&') &&
        memmem(value, strlen(value), line, (size_t)(value - line) - strlen(" = ")))
        strcpy(listing->moved, name);
}

static int check_call(struct tree_dump *listing, const char *line)
{
    const char *fault = listing->fault, *suffix = strstr(line, "_f08ts");
    listing->fault = NULL;
    if (!fault || !suffix || strncmp(line + (*line == 'p'), "mpi_", 4) != 0)
        return 0;
    return fail(WEFT_ERR_BUFFER, "%s: cannot pass a part of '%s' to %.*s: %s", listing->source,
                listing->array, (int)(suffix - line), line, fault);
}

static bool passes_copy(const char *line)
{
    const char *name = line + (*line == 'p');
    if (strncmp(name, "mpi_", 4) != 0 || !strstr(line, "&atmp."))
        return false;
    size_t length = strcspn(name, " ");
    for (size_t i = 0; i < COUNT_OF(in_place_calls); i++)
        if (strlen(in_place_calls[i]) == length && memcmp(in_place_calls[i], name, length) == 0)
            return true;
    return false;
}

static int read_line(struct tree_dump *listing, const char *line)
{
    if (*line == '}') { /* the end of a procedure */
        tdestroy(listing->pointers, free);
        listing->pointers = NULL;
    }
    line += strspn(line, " ");
    if (strncmp(line, "((struct CFI_cdesc_t", 20) == 0)
        note_argument(listing, line);
    else if (strstr(line, " &cfi."))
        return check_call(listing, line);
    listing->has_copy |= passes_copy(line);
    TRY(note_span(listing, line));
    note_move(listing, line);
    return 0;
}

int fortran_buffers_check(FILE *file, const char *source, bool *has_copy)
{
    struct tree_dump listing = {.source = source};
    char *line = NULL;
    int status = 0;
    for (size_t room = 0; getline(&line, &room, file) > 0;)
        status |= command_status(read_line(&listing, line));
    tdestroy(listing.pointers, free);
    free(line);
    *has_copy = listing.has_copy;
    return status;
}
