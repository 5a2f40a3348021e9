#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

static char prefix[128];

void log_set_prefix(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    vsnprintf(prefix, sizeof prefix, format, values);
    va_end(values);
}

void log_line(const char *format, ...)
{
    int saved_errno = errno;
    char text[2048];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    fprintf(stderr, "weft: %s%s%s\n", prefix, *prefix ? ": " : "", text);
    errno = saved_errno;
}
