#include "launcher/common/report.h"

#include "launcher/tree/route.h"

#include <stdarg.h>
#include <stdio.h>

enum { LINE_LIMIT = 2048 };

void launcher_report(const char *format, ...)
{
    char text[LINE_LIMIT], line[LINE_LIMIT + 32];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    int length = snprintf(line, sizeof line, "weft: mpiexec: %s\n", text);
    route_send(LAUNCHER_MSG_STDERR, PARTY_FRONTEND, PARTY_FRONTEND, line, length);
}

void launcher_report_failure(int status, const char *format, ...)
{
    struct {
        int32_t status;
        char reason[LINE_LIMIT];
    } failure = {.status = status};
    va_list values;
    va_start(values, format);
    int length = vsnprintf(failure.reason, sizeof failure.reason, format, values);
    va_end(values);
    route_send(LAUNCHER_MSG_FAILURE, PARTY_FRONTEND, PARTY_FRONTEND, &failure,
               sizeof failure.status + MIN(MAX(length, 0), LINE_LIMIT - 1));
}
