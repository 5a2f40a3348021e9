/* The lines of the listing that matter:
 *     procedure name = solve
 *       symtree: 'x'           || symbol: 'x'
 *         type spec : (REAL 8)
 *       CALL mpi_send ((solve:x(FULL)) (4) (738) ...
 */
#include "commands/mpicc/fortran_doubles.h"

#include "base/error.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_SIZE = 256, MOST_ARGUMENTS = 16 };

/* Handles of the standard ABI; see spec/handles.txt. */
enum { FIRST_TYPE = 0x200, LAST_TYPE = 0x2ff, REAL16 = 0x2e2, COMPLEX32 = 0x2eb, PAIR16 = 0x1003 };

struct fortran_argument {
    bool has_8_bytes; /* a variable of REAL(8) or COMPLEX(8) */
    long constant;
};

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* Reads from the opening bracket, and gives what follows the closing one. */
static const char *read_argument(const char *text, void **variables,
                                 struct fortran_argument *argument)
{
    char name[NAME_SIZE] = "";
    sscanf(text, "(%255[^ ()]", name);
    argument->has_8_bytes = tfind(name, variables, compare_names);
    argument->constant =
        strtol(strcmp(name, "mpi_datatype") == 0 ? strchr(text + 1, '(') + 1 : name, NULL, 10);
    int depth = 0;
    do {
        depth += (*text == '(') - (*text == ')');
    } while (*text && *++text && depth > 0);
    return text + strspn(text, " ");
}

/* Looks for a buffer, a count and a type. A reduction's first buffer is followed by another, and
 * by a count that may be any number. */
static bool is_mismatched(const char *text, void **variables)
{
    struct fortran_argument all[MOST_ARGUMENTS + 3] = {0};
    int count = 0;
    while (*text == '(' && count < MOST_ARGUMENTS)
        text = read_argument(text, variables, &all[count++]);
    for (int i = 0; i < count; i++) {
        long type = all[i + 2].constant, next = all[i + 3].constant;
        if (all[i].has_8_bytes && !all[i + 1].has_8_bytes &&
            (type == REAL16 || type == COMPLEX32 || type == PAIR16) &&
            (next < FIRST_TYPE || next > LAST_TYPE))
            return true;
    }
    return false;
}

static int note_variable(void **variables, const char *scope, const char *symbol)
{
    char *name;
    if (asprintf(&name, "%s:%s", scope, symbol) < 0)
        return fail_no_memory("a list of Fortran variables");
    char **known = tsearch(name, variables, compare_names);
    if (!known || *known != name)
        free(name);
    return known ? 0 : fail_no_memory("a list of Fortran variables");
}

/* Procedures in different modules may have one name, so a later variable replaces an earlier. */
static void forget_variable(void **variables, const char *scope, const char *symbol)
{
    char name[2 * NAME_SIZE];
    snprintf(name, sizeof name, "%s:%s", scope, symbol);
    char **known = tfind(name, variables, compare_names), *stored = known ? *known : NULL;
    tdelete(name, variables, compare_names);
    free(stored);
}

int fortran_doubles_check(FILE *file, const char *source)
{
    char scope[NAME_SIZE] = "", symbol[NAME_SIZE] = "", name[NAME_SIZE], *line = NULL;
    void *variables = NULL;
    int error = 0;
    for (size_t room = 0; !error && getline(&line, &room, file) > 0;) {
        int start = 0;
        sscanf(line, " procedure name = %255s", scope);
        if (strstr(line, "type spec : (REAL 8") || strstr(line, "type spec : (COMPLEX 8"))
            error = note_variable(&variables, scope, symbol);
        else if (strstr(line, "type spec : "))
            forget_variable(&variables, scope, symbol);
        sscanf(line, " symtree: %*[^|]|| symbol: '%255[^']", symbol);
        if (sscanf(line, " CALL mpi_%255s (%n", name, &start) == 1 && start &&
            is_mismatched(line + start, &variables))
            error = fail(WEFT_ERR_TYPE,
                         "%s: mpi_%s gets reals of 8 bytes with a datatype of 16, as "
                         "MPI_DOUBLE_PRECISION is under -fdefault-real-8; add -fdefault-double-8, "
                         "or use MPI_REAL8",
                         source, name);
    }
    tdestroy(variables, free);
    free(line);
    return error;
}
