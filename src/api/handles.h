/* Handles. One is either a value that the ABI predefines, or the object's table index added to a
 * base for its kind. It is never dereferenced, so garbage, a freed handle and a handle of another
 * kind are all refused. Here every handle is a uintptr_t; MPICH's ints are sign-extended. */
#pragma once

#include "api/abi.h"
#include "base/error.h"
#include "base/object.h"
#include "datatype/datatype.h"

#include <string.h>

#if defined(ABI_MPICH)
typedef int stored_handle; /* an element of an array of handles */
#define FIRST_HANDLE ((uintptr_t)(int)0xc0000000)
#elif defined(ABI_OPENMPI)
typedef uintptr_t stored_handle;
#define FIRST_HANDLE                                                                               \
    ((uintptr_t)1 << 56) /* not an address, so never that of a predefined object                   \
                          */
#else
typedef uintptr_t stored_handle;
#define FIRST_HANDLE ((uintptr_t)OBJECT_INDEX_LIMIT) /* every handle fits in a positive int */
#endif

/* By table index; 0 where the ABI has none. */
extern const uintptr_t predefined_handles[OBJECT_KINDS][OBJECT_FIRST_DYNAMIC];
#ifdef ABI_OPENMPI
extern const uint8_t predefined_fortran_handles[OBJECT_KINDS][OBJECT_FIRST_DYNAMIC];
/* The inverse of that. */
extern const uint8_t predefined_fortran_indices[OBJECT_KINDS][OBJECT_FIRST_DYNAMIC];
#endif

/* Hash tables of the indices of the predefined handles, with linear probing. They are filled at
 * load time, since only the loader knows where Open MPI's predefined objects are. */
extern uint8_t predefined_slots[OBJECT_KINDS][UINT8_MAX + 1];

static inline uint8_t handle_hash(uintptr_t handle)
{
    return (uint8_t)(handle * UINT64_C(0x9e3779b97f4a7c15) >> 56);
}

static inline uintptr_t handle_base(enum object_kind kind)
{
    return FIRST_HANDLE + (uintptr_t)kind * OBJECT_INDEX_LIMIT;
}

/* 0 for the null handle, and for what cannot be a handle of this kind. */
static ALWAYS_INLINE uint32_t handle_index(enum object_kind kind, uintptr_t handle)
{
    uintptr_t dynamic = handle - handle_base(kind);
    if (dynamic >= OBJECT_FIRST_DYNAMIC && dynamic < OBJECT_INDEX_LIMIT)
        return (uint32_t)dynamic;
    for (uint8_t slot = handle_hash(handle);; slot++) {
        uint8_t index = predefined_slots[kind][slot];
        if (LIKELY(predefined_handles[kind][index] == handle) || index == 0)
            return index;
    }
}

/* NULL unless the handle names a live object. */
static ALWAYS_INLINE struct object *handle_find(enum object_kind kind, uintptr_t handle)
{
    struct object *object = object_find(kind, handle_index(kind, handle));
    /* Requests keep their indices while they rest in the pool. */
    if (kind == OBJECT_REQUEST && object && UNLIKELY(object->references == 0))
        return NULL;
    return object;
}

static inline uintptr_t handle_at(enum object_kind kind, uint32_t index)
{
    return index < OBJECT_FIRST_DYNAMIC ? predefined_handles[kind][index]
                                        : handle_base(kind) + index;
}

/* `object` is any struct that starts with a struct object, or NULL. */
static inline uintptr_t handle_out(enum object_kind kind, const void *object)
{
    return handle_at(kind, object ? ((const struct object *)object)->index : 0);
}

enum handle_rule { HANDLE_REQUIRED, HANDLE_OPTIONAL, HANDLE_COMMITTED };

/* `position` is NOT_IN_ARRAY for a single argument. */
COLD int refuse_handle(enum object_kind kind, uintptr_t handle, const char *name, int64_t position);

enum { NOT_IN_ARRAY = -1 };

static ALWAYS_INLINE bool handle_obeys(enum object_kind kind, uintptr_t handle,
                                       enum handle_rule rule, const struct object *object)
{
    if (UNLIKELY(!object))
        return rule == HANDLE_OPTIONAL && handle == predefined_handles[kind][0];
    return rule != HANDLE_COMMITTED || LIKELY(((const struct datatype *)object)->committed);
}

/* `result` is the address of a pointer to the kind's struct. */
ARGUMENT_CHECK int handle_in(enum object_kind kind, uintptr_t handle, enum handle_rule rule,
                             const char *name, void *result)
{
    struct object *object = handle_find(kind, handle);
    if (UNLIKELY(!handle_obeys(kind, handle, rule, object)))
        return error_nonzero(refuse_handle(kind, handle, name, NOT_IN_ARRAY));
    memcpy(result, &object, sizeof object);
    return 0;
}

/* The integers of MPI_Comm_c2f, MPI_Comm_toint and their kin. */
int handle_to_integer(enum object_kind kind, uintptr_t handle);
uintptr_t handle_from_integer(enum object_kind kind, int integer);
