/* Finds the variable that a buffer lies in, from the program's symbols and debug information. Where
 * those leave a doubt, there is none. */
#pragma once

#include "coll/span.h"
#include "diagnostics/dwarf_entries.h"

struct variable {
    const char *name;
    uintptr_t start, end;
    bool is_pointee; /* the name is that of a pointer to an array of the type, which has no end */
    bool has_type;
    struct dwarf_entry type;
};

/* A static variable, or a local one of this thread, for a buffer of this size. */
bool variable_at(uintptr_t address, size_t size, struct variable *variable);

/* For a struct datatype: what a local pointer of the caller points at, if that is the buffer, and
 * is a structure as large as the datatype's extent. Heap memory has no type of its own, so that is
 * the only evidence. */
bool variable_behind_pointer(const struct span *span, struct variable *variable);

/* variable_types.c */

struct type_mismatch {
    const struct datatype *basic; /* what the datatype has */
    const char *declared;         /* the name of what the variable has */
    bool is_aligned;              /* both start at the same byte */
    size_t offset;                /* in the variable */
};

/* Compares the buffer's first elements. */
bool variable_find_mismatch(const struct variable *variable, const struct span *span,
                            struct type_mismatch *mismatch);
