#include "api/fortran/call.h"

static size_t unpadded(const char *text, size_t length)
{
    while (length > 0 && text[length - 1] == ' ')
        length--;
    return length;
}

char *string_f2c(struct fortran_call *call, const char *text, size_t length, bool keep_indent)
{
    length = unpadded(text, length);
    for (; !keep_indent && length > 0 && *text == ' '; length--)
        text++;
    char *copy = string_buffer(call, (int64_t)length);
    if (copy) {
        memcpy(copy, text, length);
        copy[length] = '\0';
    }
    return copy;
}

void string_c2f(const char *text, char *result, size_t length)
{
    size_t used = strnlen(text, length);
    memcpy(result, text, used);
    memset(result + used, ' ', length - used);
}

char *string_buffer(struct fortran_call *call, int64_t length)
{
    return fortran_take(call, MAX(length, 0) + 1, 1);
}

/* The strings lie `spacing` bytes apart. The result ends in NULL. */
static char **list_f2c(struct fortran_call *call, const char *first, size_t length, size_t spacing,
                       int64_t count)
{
    char **list = fortran_take(call, count + 1, sizeof *list);
    for (int64_t i = 0; list && i <= count; i++)
        list[i] = i < count ? string_f2c(call, first + (size_t)i * spacing, length, false) : NULL;
    return list;
}

static char **arguments_f2c(struct fortran_call *call, const char *first, size_t length,
                            size_t spacing)
{
    int64_t count = 0;
    while (unpadded(first + (size_t)count * spacing, length) > 0)
        count++;
    return list_f2c(call, first, length, spacing, count);
}

char **commands_f2c(struct fortran_call *call, const char *commands, size_t length, int count)
{
    return list_f2c(call, commands, length, length, count);
}

char **argv_f2c(struct fortran_call *call, const char *argv, size_t length)
{
    return is_argv_null(argv) ? MPI_ARGV_NULL : arguments_f2c(call, argv, length, length);
}

char ***argvs_f2c(struct fortran_call *call, const char *argvs, size_t length, int count)
{
    if (is_argv_null(argvs))
        return MPI_ARGVS_NULL;
    char ***lists = fortran_take(call, count, sizeof *lists);
    for (int i = 0; lists && i < count; i++)
        lists[i] = arguments_f2c(call, argvs + (size_t)i * length, length, (size_t)count * length);
    return lists;
}
