/* Statuses, in each ABI's layout. */
#pragma once

#include "api/values.h"
#include "base/status.h"

#include <string.h>

#define EMPTY_STATUS ((struct status){.source = WEFT_ANY_SOURCE, .tag = WEFT_ANY_TAG})

/* The fields that programs reach only through calls: the length, and whether it was cancelled. */
#ifdef ABI_MPICH

static inline void hidden_fields_out(const struct status *status, MPI_Status *result)
{
    uint64_t bytes = (uint64_t)status->bytes;
    result->count_lo = (int)bytes;
    result->count_hi_and_cancelled = (int)(bytes >> 32 << 1 | status->cancelled);
}

static inline void hidden_fields_in(const MPI_Status *status, struct status *result)
{
    uint64_t high = (uint32_t)status->count_hi_and_cancelled;
    result->bytes = (int64_t)(high >> 1 << 32 | (uint32_t)status->count_lo);
    result->cancelled = high & 1;
}

#else

static inline void hidden_fields_out(const struct status *status, MPI_Status *result)
{
    result->MPI_internal[0] = status->cancelled;
    memcpy(&result->MPI_internal[1], &status->bytes, sizeof status->bytes);
}

static inline void hidden_fields_in(const MPI_Status *status, struct status *result)
{
    result->cancelled = status->MPI_internal[0];
    memcpy(&result->bytes, &status->MPI_internal[1], sizeof result->bytes);
}

#endif

/* Calls that return one status must leave MPI_ERROR alone, unless the status is an empty one. */
ARGUMENT_CHECK void status_out(const struct status *status, MPI_Status *result)
{
    result->MPI_SOURCE = rank_out(status->source);
    result->MPI_TAG = status->tag == WEFT_ANY_TAG ? MPI_ANY_TAG : status->tag;
    hidden_fields_out(status, result);
    if (UNLIKELY(status->empty))
        result->MPI_ERROR = MPI_SUCCESS;
}

/* Takes all but MPI_ERROR, which the program need not have set. */
static inline void status_in(const MPI_Status *status, struct status *result)
{
    int source = status->MPI_SOURCE;
    result->source = source == MPI_PROC_NULL    ? WEFT_PROC_NULL
                     : source == MPI_ANY_SOURCE ? WEFT_ANY_SOURCE
                                                : source;
    result->tag = status->MPI_TAG == MPI_ANY_TAG ? WEFT_ANY_TAG : status->MPI_TAG;
    hidden_fields_in(status, result);
}

/* `error` is that of the call, and `finished` whether it has statuses to report if it succeeded. */
ARGUMENT_CHECK void statuses_out(const struct status *statuses, int length, int error,
                                 bool finished, MPI_Status *results)
{
    if (error ? error_class(error) != WEFT_ERR_IN_STATUS : !finished)
        return;
    for (int i = 0; i < length; i++) {
        status_out(&statuses[i], &results[i]);
        results[i].MPI_ERROR = UNLIKELY(error) ? errorcode_out(statuses[i].error) : MPI_SUCCESS;
    }
}

/* For a status, in any language's form, that must be a real one. */
static ALWAYS_INLINE int check_status(const void *status, const char *name)
{
    if (UNLIKELY(status == MPI_STATUS_IGNORE))
        return fail(WEFT_ERR_ARG, "%s is MPI_STATUS_IGNORE; it must be a real status", name);
    return check_pointer(status, name);
}
