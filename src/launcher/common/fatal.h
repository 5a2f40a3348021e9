/* Exit statuses, errors that end this process at once, and allocation that fails in that way. The
 * ranks then die through their kill-on-close sockets. For errors in a running job, see report.h. */
#pragma once

#include "base/compiler.h"

enum { EXIT_USAGE = 2, EXIT_TIMEOUT = 124, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };
enum { EXIT_SIGNAL_BASE = 128 };

/* Says why, and exits with EXIT_USAGE or with EXIT_FAILURE. */
_Noreturn PRINTF_LIKE(1, 2) void usage_error(const char *format, ...);
_Noreturn PRINTF_LIKE(1, 2) void launcher_fatal(const char *format, ...);

/* Exits with EXIT_USAGE and the message of an error from fail(), unless that is 0. */
void usage_error_on(int error);

/* Returns `memory`, unless that is NULL. */
void *check_allocation(void *memory);

/* As calloc, reallocarray and asprintf, but they never return NULL. */
void *xcalloc(size_t count, size_t size);
void *xreallocarray(void *items, size_t count, size_t size);
PRINTF_LIKE(1, 2) char *xasprintf(const char *format, ...);
