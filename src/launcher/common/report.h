/* What the front end or an agent has to tell the user once the job runs. */
#pragma once

#include "base/compiler.h"

/* A line for the user, in its place among the job's output. */
PRINTF_LIKE(1, 2) void launcher_report(const char *format, ...);

/* Ends the job. Only the first failure is shown, and gives the exit status. */
PRINTF_LIKE(2, 3) void launcher_report_failure(int status, const char *format, ...);
