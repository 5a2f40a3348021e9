/* What debug information says of the function that a return address lies in. */
#pragma once

#include "diagnostics/dwarf_entries.h"

struct function_info {
    const void *return_address; /* first, as the cache compares by it */
    bool is_known;
    bool is_fortran;
    bool is_optimised;  /* or its frame may be laid out as if it were */
    uint64_t address;   /* of the call, as the entries have it */
    uintptr_t distance; /* from the entries' addresses to this process's */
    struct dwarf_entry unit, function;
};

/* NULL without debug information. The record lasts until functions_forget. */
struct function_info *function_at(const void *return_address);
void functions_forget(void);
