#include "api/wait_any.h"

#include "api/arrays.h"
#include "tools/check/check.h"

/* Where this thread's last search ended. Only a hint: the array may have been changed or freed. */
static THREAD_LOCAL struct wait_any_cursor {
    uintptr_t array;
    int position;
    uint32_t polls; /* that `state` had counted by then */
    const struct progress_state *state;
} cursor;

/* Without a poll, the requests that the last search passed are still pending, unless the program
 * has filled the array anew. If one is complete all the same, a later call reports it. */
static int first_position(const MPI_Request *array, int length)
{
    bool resumes = cursor.array == (uintptr_t)array && cursor.position < length &&
                   array[cursor.position] == MPI_REQUEST_NULL &&
                   atomic_load_explicit(&cursor.state->polls, memory_order_relaxed) == cursor.polls;
    return resumes ? cursor.position : 0;
}

static ALWAYS_INLINE int skip_null_handles(const MPI_Request *array, int position, int length)
{
    while (position < length && handle_load(array, position) == (uintptr_t)MPI_REQUEST_NULL)
        position++;
    return position;
}

/* NULL for a bad handle. */
static ALWAYS_INLINE const struct request *request_at(const MPI_Request *array, int position)
{
    return (struct request *)handle_find(OBJECT_REQUEST, handle_load(array, position));
}

/* Gives up at a bad handle, and at a request that needs another lock. */
static int search(const MPI_Request *array, int position, int length, vci_set needs)
{
    for (; position < length; position = skip_null_handles(array, position + 1, length)) {
        const struct request *request = request_at(array, position);
        if (!request || request->needs != needs)
            break;
        if (request->complete && !request->inactive)
            return position;
    }
    return -1;
}

int find_first_complete(const MPI_Request *array, int length)
{
    bool has_global_lock = progress_held();
    if (UNLIKELY(has_global_lock) && checking() && is_sampled(&site_here()->calls))
        return -1; /* so that every handle is checked */
    int position = skip_null_handles(array, first_position(array, length), length);
    const struct request *first = position < length ? request_at(array, position) : NULL;
    if (!first) {
        cursor.array = 0;
        return -1;
    }
    if (LIKELY(!has_global_lock))
        vcis_lock(first->needs);
    position = search(array, position, length, first->needs);
    const struct progress_state *state = progress_held();
    cursor =
        (struct wait_any_cursor){position < 0 ? 0 : (uintptr_t)array, position,
                                 atomic_load_explicit(&state->polls, memory_order_relaxed), state};
    if (LIKELY(!has_global_lock))
        vci_unlock();
    return position;
}
