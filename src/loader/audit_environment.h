/* Arrays of "NAME=value" that end with NULL, and the variables that turn auditing on. */
#pragma once

#include "base/compiler.h"

/* NULL if it is not set. */
const char *environment_lookup(char *const *environment, const char *name);

/* Makes a copy, in one block for free(), that has `audit_library` in LD_AUDIT and room for
 * `tls_size` more bytes of static thread-local storage. The user's own entries are kept, and the
 * audit library of an outer job is dropped. `audit_library` may be NULL, and so may `extra`, which
 * is a "NAME=value" to add or to replace. */
int audit_environment_create(char *const *environment, const char *audit_library, size_t tls_size,
                             char *extra, char ***copy);
