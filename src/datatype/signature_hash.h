/* Comparing type signatures by polynomial hashes, which take a few words however long a signature
 * is, and can be worked out for any prefix of it in a few steps.
 *
 * Basic types count as equal if they store the same kind of number in the same way, as MPI_LONG and
 * MPI_INT64_T do. A type with MPI_BYTE or MPI_PACKED in it matches every other. */
#pragma once

#include "datatype/datatype.h"

enum { SIGNATURE_TEXT_SIZE = 120 };

#define SIGNATURE_HASH_WILDCARD UINT64_MAX

/* The repeating unit in the signature of any number of elements of a type: its basic type if it
 * has only one, and otherwise the type itself. */
struct signature_unit {
    uint64_t signature_hash;
    int64_t size, elements;
};

static inline struct datatype *signature_unit_type(struct datatype *type)
{
    return type->basic ? type->basic : type;
}

NOINLINE uint64_t signature_hash_compute(struct datatype *type);

static inline uint64_t signature_unit_hash(struct datatype *type)
{
    type = signature_unit_type(type);
    return LIKELY(type->signature_hash) ? type->signature_hash : signature_hash_compute(type);
}

static inline struct signature_unit signature_unit_of(struct datatype *type)
{
    return (struct signature_unit){signature_unit_hash(type), signature_unit_type(type)->size,
                                   signature_unit_type(type)->elements};
}

/* "MPI_INT", or "{MPI_INT, 3 x MPI_DOUBLE}". Returns `text`. */
const char *signature_unit_describe(struct datatype *type, char text[SIGNATURE_TEXT_SIZE]);

/* Whether `bytes` of whole units of each have the same signature. */
bool signature_units_match(const struct signature_unit *one, const struct signature_unit *other,
                           int64_t bytes);

NOINLINE bool signature_matches_slow_path(const struct signature_unit *sent, struct datatype *type,
                                          int64_t bytes);

/* Whether `bytes` of whole units have the signature with which a buffer of the type begins. */
static inline bool signature_matches(const struct signature_unit *sent, struct datatype *type,
                                     int64_t bytes)
{
    return LIKELY(sent->signature_hash == signature_unit_hash(type)) ||
           signature_matches_slow_path(sent, type, bytes);
}
