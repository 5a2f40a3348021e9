/* MPI_Testall over a long array. One unfinished request is enough to answer "not yet", so the
 * search for it resumes where the last call on that array stopped, and the other handles are not
 * read. A loop over n requests that finish one by one then takes O(n), and not O(n^2). */
#pragma once

#include "api/handles.h"
#include "diagnostics/instrumentation.h"

enum { LONG_REQUEST_ARRAY = 65 };

bool long_array_has_unfinished(const MPI_Request *array, int64_t length);

/* If true, it has polled, and the call is over. If false, the whole array must be tested. Tools
 * look at every call, so they get that always. */
static ALWAYS_INLINE bool test_all_ends_early(const MPI_Request *array, int64_t length)
{
    return UNLIKELY(length >= LONG_REQUEST_ARRAY) && !instrumentation &&
           long_array_has_unfinished(array, length);
}
