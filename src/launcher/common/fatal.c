#include "launcher/common/fatal.h"

#include "base/log.h"
#include "commands/common/command.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static _Noreturn void print_and_exit(int status, const char *format, va_list values)
{
    char text[2048];
    vsnprintf(text, sizeof text, format, values);
    log_line("%s", text);
    _exit(status);
}

void usage_error(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    print_and_exit(EXIT_USAGE, format, values);
}

void launcher_fatal(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    print_and_exit(EXIT_FAILURE, format, values);
}

void usage_error_on(int error)
{
    if (command_status(error))
        _exit(EXIT_USAGE);
}

void *check_allocation(void *memory)
{
    if (!memory)
        launcher_fatal("out of memory; free some, or run fewer ranks on this host");
    return memory;
}

void *xcalloc(size_t count, size_t size)
{
    return check_allocation(calloc(MAX(count, 1), size));
}

void *xreallocarray(void *items, size_t count, size_t size)
{
    return check_allocation(reallocarray(items, MAX(count, 1), size));
}

char *xasprintf(const char *format, ...)
{
    char *text;
    va_list values;
    va_start(values, format);
    int length = vasprintf(&text, format, values);
    va_end(values);
    return check_allocation(length < 0 ? NULL : text);
}
