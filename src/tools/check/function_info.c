#include "tools/check/function_info.h"

#include "diagnostics/call_site.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static void *cache;

/* Functions may lie within others: Fortran's contained ones, lambdas, and OpenMP's regions. */
static bool find_function(struct dwarf_entry *parent, bool is_in_function,
                          struct function_info *info)
{
    DWARF_FOR_EACH_CHILD (child, parent) {
        int tag = libdw.tag(child);
        if (tag == DWARF_FUNCTION && libdw.has_address(child, info->address) > 0) {
            info->function = *child;
            return true;
        }
        bool is_scope = tag == DWARF_NAMESPACE || tag == DWARF_MODULE || tag == DWARF_FUNCTION ||
                        tag == DWARF_BLOCK ||
                        (is_in_function && (tag == DWARF_STRUCTURE || tag == DWARF_CLASS));
        if (is_scope && find_function(child, is_in_function || tag == DWARF_FUNCTION, info))
            return true;
    }
    return false;
}

/* GCC records its options, and lays out a protected stack as an optimised one. Clang describes
 * calls only when it optimises. */
static bool may_be_optimised(const char *producer, struct dwarf_entry *function)
{
    if (strstr(producer, "clang"))
        return dwarf_has(function, DWARF_AT_ALL_CALLS) ||
               dwarf_has(function, DWARF_AT_GNU_ALL_CALLS);
    const char *level = "0";
    for (const char *option = producer; (option = strstr(option, " -O"));)
        level = option += strlen(" -O");
    return strncmp(producer, "GNU ", strlen("GNU ")) != 0 || !strstr(producer, " -g") ||
           *level != '0' || strstr(producer, " -fstack-protector");
}

static void read_function(struct function_info *info)
{
    struct code_address code = source_address(info->return_address);
    void *module = *code.object && dwarf_entries_load() ? source_module(code.object) : NULL;
    struct source_line line;
    if (!module || !source_find_line(module, code.offset, &line))
        return;
    info->unit = *(struct dwarf_entry *)line.unit;
    info->address = line.address;
    info->distance = (uintptr_t)info->return_address - 1 - line.address;
    const char *producer =
        libdw.string(libdw.attribute(&info->unit, DWARF_AT_PRODUCER, &(struct dwarf_entry){0}));
    if (!producer || !find_function(&info->unit, false, info))
        return;
    info->is_known = true;
    info->is_fortran = strstr(producer, "Fortran") || strstr(producer, "flang");
    info->is_optimised = may_be_optimised(producer, &info->function);
}

static int compare_addresses(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(void *));
}

void functions_forget(void)
{
    tdestroy(cache, free);
    cache = NULL;
}

struct function_info *function_at(const void *return_address)
{
    struct function_info **found = tfind(&return_address, &cache, compare_addresses);
    struct function_info *info = found ? *found : malloc(sizeof *info);
    if (info && !found) {
        *info = (struct function_info){.return_address = return_address};
        if (!tsearch(info, &cache, compare_addresses)) {
            free(info);
            return NULL;
        }
        read_function(info);
    }
    return info && info->is_known ? info : NULL;
}
