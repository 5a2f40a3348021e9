#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

static char speaker[128];

void log_set_speaker(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    vsnprintf(speaker, sizeof speaker, format, values);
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
    fprintf(stderr, "weft: %s%s%s\n", speaker, *speaker ? ": " : "", text);
    errno = saved_errno;
}
