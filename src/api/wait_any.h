/* MPI_Waitany and its like. One complete request is enough to answer, so the call is narrowed to
 * the first such one, and the handles behind it are not read. A loop that finishes n requests then
 * reads each handle once for each poll, and not n times. */
#pragma once

#include "api/handles.h"
#include "progress/vci.h"

enum { SHORTEST_NARROWED_ARRAY = 4 };

int find_first_complete(const MPI_Request *array, int length);

/* For a caller with no lock or the global one. The position of the first complete request, or -1 if
 * the whole array must be looked at. */
static ALWAYS_INLINE int first_complete_in(const MPI_Request *array, int length)
{
    return length >= SHORTEST_NARROWED_ARRAY ? find_first_complete(array, length) : -1;
}
