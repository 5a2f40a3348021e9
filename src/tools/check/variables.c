#include "tools/check/variables.h"

#include "diagnostics/call_site.h"
#include "diagnostics/current_call.h"
#include "tools/check/function_info.h"
#include "tools/check/stack_frame.h"

#include <link.h>
#include <search.h>
#include <stdlib.h>

/* DWARF's numbers. */
enum {
    OP_ADDRESS = 0x03,
    OP_REGISTER = 0x50,      /* plus its number */
    OP_FROM_REGISTER = 0x70, /* likewise */
    OP_FROM_FRAME_BASE = 0x91,
    OP_FRAME_END = 0x9c,
    OP_INDEXED_ADDRESS = 0xa1,
};

/* An optimiser lets a temporary, which has no entry, share the memory of a variable that is not yet
 * in use. Only Fortran makes long temporaries. */
enum { LONGEST_TEMPORARY = 256 };

/* Goes through the variables of a function, or of a compilation unit. */
struct variable_search {
    struct function_info *info;
    const struct stack_frame *frame; /* NULL to look for static ones */
    uintptr_t frame_base;
    bool (*accepts)(const struct variable_search *search, struct variable *variable);
    uintptr_t address;
    int matches; /* more than one leave a doubt */
    bool is_in_scope;
    struct variable found;
};

/* 0 if it is not known, or the expression has several steps. */
static uintptr_t evaluate(const struct variable_search *search, struct dwarf_entry *entry,
                          enum dwarf_attribute name)
{
    struct dwarf_entry room, operand;
    struct dwarf_operation *operation;
    size_t count;
    void *attribute = libdw.attribute(entry, name, &room);
    if (!attribute || libdw.expression(attribute, &operation, &count) != 0 || count != 1)
        return 0;
    const struct stack_frame *frame = search->frame;
    uint64_t address = operation->operand;
    if (!frame) {
        bool is_static =
            operation->code == OP_ADDRESS ||
            (operation->code == OP_INDEXED_ADDRESS &&
             !libdw.operand(attribute, operation, &operand) && !libdw.address(&operand, &address));
        return is_static ? address + search->info->distance : 0;
    }
    /* A frame base is the value of its register, while a variable would be in it. */
    int from = name == DWARF_AT_FRAME_BASE ? OP_REGISTER : OP_FROM_REGISTER;
    uint64_t offset = name == DWARF_AT_FRAME_BASE ? 0 : operation->operand;
    if (operation->code == from + FRAME_POINTER_REGISTER)
        return frame->frame_pointer + offset;
    if (operation->code == from + STACK_POINTER_REGISTER)
        return frame->stack_pointer + offset;
    if (operation->code == OP_FROM_FRAME_BASE && search->frame_base)
        return search->frame_base + offset;
    return operation->code == OP_FRAME_END ? frame->end : 0;
}

static void consider(struct variable_search *search, struct dwarf_entry *entry, bool is_in_scope)
{
    struct variable variable = {.start = evaluate(search, entry, DWARF_AT_LOCATION)};
    uint64_t size;
    if (!variable.start || !dwarf_type_of(entry, &variable.type) ||
        dwarf_has(&variable.type, DWARF_AT_DATA_LOCATION) || libdw.size(&variable.type, &size) != 0)
        return;
    variable.end = variable.start + size;
    variable.name = libdw.name(entry);
    variable.has_type = true;
    if (!search->accepts(search, &variable))
        return;
    search->matches++;
    search->is_in_scope = is_in_scope && variable.name && !dwarf_has(entry, DWARF_AT_ARTIFICIAL);
    search->found = variable;
}

/* Fortran's common blocks are left out, as a buffer may go on from one of their variables. */
static void search_scope(struct variable_search *search, struct dwarf_entry *scope,
                         bool is_in_scope)
{
    DWARF_FOR_EACH_CHILD (child, scope) {
        int tag = libdw.tag(child);
        if (tag == DWARF_VARIABLE || tag == DWARF_PARAMETER) {
            consider(search, child, is_in_scope);
        } else if (search->frame && (tag == DWARF_BLOCK || tag == DWARF_INLINED)) {
            bool holds_call = libdw.has_address(child, search->info->address) > 0;
            if (holds_call || search->info->is_optimised)
                search_scope(search, child, holds_call);
        } else if (!search->frame &&
                   (tag == DWARF_BLOCK || tag == DWARF_FUNCTION || tag == DWARF_NAMESPACE)) {
            search_scope(search, child, true);
        }
    }
}

static bool search_for_one(struct variable_search *search, struct dwarf_entry *scope,
                           struct variable *variable)
{
    if (search->frame)
        search->frame_base = evaluate(search, scope, DWARF_AT_FRAME_BASE);
    search_scope(search, scope, true);
    *variable = search->found;
    return search->matches == 1 && search->is_in_scope;
}

static bool holds_address(const struct variable_search *search, struct variable *variable)
{
    return variable->start <= search->address && search->address < variable->end;
}

/* Older Fortran passes work arrays of one type to procedures that use them as another. */
static bool local_variable_at(const struct stack_frame *frame, uintptr_t address, size_t size,
                              struct variable *variable)
{
    struct function_info *info = function_at(frame->resumes_at);
    if (!info || (info->is_optimised && (info->is_fortran || size <= LONGEST_TEMPORARY)))
        return false;
    struct variable_search search = {info, frame, .accepts = holds_address, .address = address};
    if (!search_for_one(&search, &info->function, variable))
        return false;
    variable->has_type = !info->is_fortran || frame->resumes_at == call_site(&current_call);
    return true;
}

/* Variables that overlap are equal. */
static int compare_variables(const void *first, const void *second)
{
    const struct variable *one = first, *other = second;
    return (one->start >= other->end) - (one->end <= other->start);
}

/* Its symbol has the true size, also with a flexible array member or of a whole common block. */
static bool symbol_at(uintptr_t address, struct variable *variable)
{
    struct code_address place = source_address((const void *)(address + 1));
    void *module = *place.object && dwarf_entries_load() ? source_module(place.object) : NULL;
    uint64_t offset;
    Elf64_Sym symbol;
    const char *name =
        module ? libdw.symbol_at(module, place.offset, &offset, &symbol, NULL, NULL, NULL) : NULL;
    if (!name || offset >= symbol.st_size || ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT)
        return false;
    *variable = (struct variable){name, address - offset, .end = address - offset + symbol.st_size};
    return true;
}

/* Only the caller's own compilation unit is searched, as a program may have thousands. */
static void add_static_type(struct function_info *info, struct variable *variable)
{
    struct variable_search search = {info, .accepts = holds_address, .address = variable->start};
    struct variable typed;
    if (search_for_one(&search, info->is_fortran ? &info->function : &info->unit, &typed) &&
        typed.start == variable->start && typed.end == variable->end)
        *variable = typed;
}

static void *cache; /* of static variables */

static bool static_variable_at(uintptr_t address, struct variable *variable)
{
    struct variable **found =
        tfind(&(struct variable){.start = address, .end = address + 1}, &cache, compare_variables);
    if (found)
        *variable = **found;
    else if (!symbol_at(address, variable))
        return false;
    struct function_info *caller = function_at(call_site(&current_call));
    if (!found) {
        if (caller && !caller->is_fortran)
            add_static_type(caller, variable);
        struct variable *kept = malloc(sizeof *kept);
        if (kept)
            *kept = *variable;
        if (kept && (!(found = tsearch(kept, &cache, compare_variables)) || *found != kept))
            free(kept);
    }
    if (caller && caller->is_fortran)
        add_static_type(caller, variable);
    return true;
}

/* Once a library has been unloaded, its addresses may be those of anything. */
static int forget_if_unloaded(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    static unsigned long long unloaded;
    if (object->dlpi_subs != unloaded) {
        unloaded = object->dlpi_subs;
        functions_forget();
        tdestroy(cache, free);
        cache = NULL;
    }
    return 1; /* all objects have the same count */
}

bool variable_at(uintptr_t address, size_t size, struct variable *variable)
{
    dl_iterate_phdr(forget_if_unloaded, NULL);
    struct stack_frame frame;
    return frame_holding(address, &frame) ? local_variable_at(&frame, address, size, variable)
                                          : static_variable_at(address, variable);
}

/* Makes the variable stand for what it points at. */
static bool points_at_address(const struct variable_search *search, struct variable *variable)
{
    if (libdw.tag(&variable->type) != DWARF_POINTER ||
        variable->start < search->frame->stack_pointer || variable->end > search->frame->end ||
        *(const uintptr_t *)variable->start != search->address)
        return false;
    variable->start = search->address;
    variable->end = UINTPTR_MAX;
    variable->is_pointee = true;
    variable->has_type = dwarf_type_of(&variable->type, &variable->type);
    return true;
}

static bool describes_structure(const struct datatype *type)
{
    while (!type->permanent && (type->contents.combiner == WEFT_COMBINER_RESIZED ||
                                type->contents.combiner == WEFT_COMBINER_DUP))
        type = type->contents.types[0];
    return !type->permanent && type->contents.combiner == WEFT_COMBINER_STRUCT;
}

/* A pointer may be left over from an earlier block at that address, so the datatype has to
 * resemble what it points at. */
bool variable_behind_pointer(const struct span *span, struct variable *variable)
{
    struct stack_frame frame;
    struct function_info *info = span->address && describes_structure(span->type)
                                     ? function_at(call_site(&current_call))
                                     : NULL;
    if (!info || info->is_optimised || !frame_of_caller(&frame))
        return false;
    struct variable_search search = {info, &frame, .accepts = points_at_address,
                                     .address = span->address};
    uint64_t size;
    if (!search_for_one(&search, &info->function, variable) || !variable->has_type)
        return false;
    int tag = libdw.tag(&variable->type);
    return (tag == DWARF_STRUCTURE || tag == DWARF_CLASS) &&
           libdw.size(&variable->type, &size) == 0 && (int64_t)size == span->type->extent;
}
