/* Counts what this rank does with each file, in own_record. Hold the global lock. */
#pragma once

#include "base/compiler.h"
#include "diagnostics/instrumentation.h"

/* Around anything that keeps a file busy, such as a call. They may nest and overlap. The first
 * returns the file's number. */
int file_activity_begin(const char *name);
void file_activity_end(int number);

void file_activity_end_access(const char *name, bool writes, int64_t bytes);

/* Around a read or write, which may outlast its call. `bytes` are those that were moved. */
static inline void profile_access_begins(const char *name)
{
    if (UNLIKELY(instrumentation & INSTRUMENT_PROFILE))
        file_activity_begin(name);
}

static inline void profile_access_ends(const char *name, bool writes, int64_t bytes)
{
    if (UNLIKELY(instrumentation & INSTRUMENT_PROFILE))
        file_activity_end_access(name, writes, bytes);
}
