/* Scalar arguments. X_in checks the program's value and gives the core's; X_out does the reverse.
 * `name` is the argument's name, for the message. */
#pragma once

#include "api/abi.h"
#include "base/error.h"
#include "objects/comm.h"

#include <limits.h>

/* An argument's name, with the position if it is an element of an array. */
struct argument_label {
    char text[64];
};

struct argument_label argument_label_of(const char *name, int64_t position);

COLD int refuse_null(const char *name);
/* `allowed` completes "it must be 0 or more...". */
COLD int refuse_negative(int error_class, const char *name, int64_t value, const char *allowed);
COLD int refuse_rank(int error_class, const char *name, int value, const struct comm *comm,
                     const char *allowed);

static ALWAYS_INLINE int check_pointer(const void *pointer, const char *name)
{
    return LIKELY(pointer) ? 0 : error_nonzero(refuse_null(name));
}

static ALWAYS_INLINE int check_count(int64_t count, const char *name)
{
    return LIKELY(count >= 0) ? 0 : error_nonzero(refuse_negative(WEFT_ERR_COUNT, name, count, ""));
}

static ALWAYS_INLINE int check_natural(int value, const char *name)
{
    return LIKELY(value >= 0) ? 0 : error_nonzero(refuse_negative(WEFT_ERR_ARG, name, value, ""));
}

/* Outputs that the int form of a call cannot always hold. */
static inline int count_out(int64_t count)
{
    return count > INT_MAX ? MPI_UNDEFINED : (int)count;
}

int narrow_out(int64_t value, const char *name, int *result);

/* Ranks and tags. */

static ALWAYS_INLINE bool names_peer(const struct comm *comm, int rank)
{
    return (unsigned)rank < (unsigned)comm->remote_size;
}

ARGUMENT_CHECK int dest_in(int rank, const struct comm *comm, const char *name, int *result)
{
    if (LIKELY(names_peer(comm, rank)))
        *result = rank;
    else if (rank == MPI_PROC_NULL)
        *result = WEFT_PROC_NULL;
    else
        return error_nonzero(refuse_rank(WEFT_ERR_RANK, name, rank, comm, " or MPI_PROC_NULL"));
    return 0;
}

ARGUMENT_CHECK int source_in(int rank, const struct comm *comm, const char *name, int *result)
{
    if (LIKELY(names_peer(comm, rank)))
        *result = rank;
    else if (rank == MPI_ANY_SOURCE)
        *result = WEFT_ANY_SOURCE;
    else if (rank == MPI_PROC_NULL)
        *result = WEFT_PROC_NULL;
    else
        return error_nonzero(
            refuse_rank(WEFT_ERR_RANK, name, rank, comm, ", MPI_ANY_SOURCE or MPI_PROC_NULL"));
    return 0;
}

ARGUMENT_CHECK int root_in(int rank, const struct comm *comm, const char *name, int *result)
{
    if (LIKELY(names_peer(comm, rank)))
        *result = rank;
    else if (comm->inter && rank == MPI_ROOT)
        *result = WEFT_ROOT;
    else if (comm->inter && rank == MPI_PROC_NULL)
        *result = WEFT_PROC_NULL;
    else
        return error_nonzero(refuse_rank(WEFT_ERR_ROOT, name, rank, comm,
                                         comm->inter ? ", MPI_ROOT or MPI_PROC_NULL" : ""));
    return 0;
}

static inline bool is_root(const struct comm *comm, int root)
{
    return root == (comm->inter ? WEFT_ROOT : comm->rank);
}

ARGUMENT_CHECK int rank_in(int rank, const char *name, int *result)
{
    if (UNLIKELY(rank < 0) && rank != MPI_PROC_NULL)
        return error_nonzero(refuse_negative(WEFT_ERR_RANK, name, rank, ", or MPI_PROC_NULL"));
    *result = rank < 0 ? WEFT_PROC_NULL : rank;
    return 0;
}

static inline int rank_out(int rank)
{
    if (LIKELY(rank >= 0))
        return rank;
    return rank == WEFT_PROC_NULL ? MPI_PROC_NULL : rank == WEFT_ANY_SOURCE ? MPI_ANY_SOURCE : rank;
}

static ALWAYS_INLINE int tag_in(int tag, const char *name, int *result)
{
    *result = tag;
    return LIKELY(tag >= 0) ? 0 : error_nonzero(refuse_negative(WEFT_ERR_TAG, name, tag, ""));
}

ARGUMENT_CHECK int anytag_in(int tag, const char *name, int *result)
{
    if (UNLIKELY(tag < 0) && tag != MPI_ANY_TAG)
        return error_nonzero(refuse_negative(WEFT_ERR_TAG, name, tag, ", or MPI_ANY_TAG"));
    *result = tag < 0 ? WEFT_ANY_TAG : tag;
    return 0;
}

/* Numbers with special values. */

int darg_in(int darg, const char *name, int *result);
int darg_out(int darg);
int view_start_in(MPI_Offset start, const char *name, int64_t *result);
int keyval_in(int keyval, const char *name, int *result);
int keyval_out(int keyval);

/* Any int is accepted, and comes back unchanged from errorcode_out, which also takes the errors
 * that fail() makes. */
int errorcode_in(int code);
int errorcode_out(int code);

/* The families of spec/constants.txt, each with the constants that this ABI has. */

struct abi_constant {
    int core, abi;
    const char *name;
};

struct constant_family {
    const struct abi_constant *constants, *end;
    int error_class;
};

#include "api/families.h"

/* NULL if there is none. */
const struct abi_constant *constant_by_core_value(const struct constant_family *family, int core);

int choice_in(const struct constant_family *family, int value, const char *name, int *result);
int choice_out(const struct constant_family *family, int value);
int bits_in(const struct constant_family *family, int value, const char *name, int *result);
int bits_out(const struct constant_family *family, int value);

/* Strings. */

int check_key(const char *key, const char *name);

/* Copies as much as fits into `size` bytes with its terminator, and returns that length. */
int string_out(const char *text, char *result, int size);
