#include "diagnostics/dwarf_entries.h"

#include "base/dynamic_library.h"

struct libdw_functions libdw;

bool dwarf_entries_load(void)
{
    static bool has_tried, is_loaded;
    if (has_tried)
        return is_loaded;
    const struct library_symbol symbols[] = {
        {"dwfl_module_addrinfo", &libdw.symbol_at}, {"dwarf_child", &libdw.child},
        {"dwarf_siblingof", &libdw.sibling},        {"dwarf_tag", &libdw.tag},
        {"dwarf_haspc", &libdw.has_address},        {"dwarf_diename", &libdw.name},
        {"dwarf_attr_integrate", &libdw.attribute}, {"dwarf_formudata", &libdw.number},
        {"dwarf_formstring", &libdw.string},        {"dwarf_formref_die", &libdw.reference},
        {"dwarf_getlocation", &libdw.expression},   {"dwarf_getlocation_attr", &libdw.operand},
        {"dwarf_formaddr", &libdw.address},         {"dwarf_peel_type", &libdw.plain_type},
        {"dwarf_aggregate_size", &libdw.size},      {"dwarf_getsrcfiles", &libdw.files},
        {"dwarf_filesrc", &libdw.file_name},
    };
    has_tried = true;
    return is_loaded = library_load("libdw.so.1", symbols, COUNT_OF(symbols));
}
