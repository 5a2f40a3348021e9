/* Lines for the user on standard error, each written whole, with a prefix that names the writer. */
#pragma once

#include "base/compiler.h"

/* Sets what follows "weft: " on every line, such as "rank 3" or "mpiexec". */
PRINTF_LIKE(1, 2) void log_set_prefix(const char *format, ...);

/* Leaves errno as it was. */
COLD PRINTF_LIKE(1, 2) void log_line(const char *format, ...);
