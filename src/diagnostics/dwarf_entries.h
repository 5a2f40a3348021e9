/* Reads the entries of debug information with libdw, whose headers a build should not need. */
#pragma once

#include "base/compiler.h"

#include <elf.h>

/* DWARF's numbers. */
enum dwarf_tag {
    DWARF_ARRAY = 0x01,
    DWARF_CLASS = 0x02,
    DWARF_ENUMERATION = 0x04,
    DWARF_PARAMETER = 0x05,
    DWARF_BLOCK = 0x0b,
    DWARF_MEMBER = 0x0d,
    DWARF_POINTER = 0x0f,
    DWARF_STRUCTURE = 0x13,
    DWARF_BASE_CLASS = 0x1c,
    DWARF_INLINED = 0x1d,
    DWARF_MODULE = 0x1e,
    DWARF_BASE_TYPE = 0x24,
    DWARF_FUNCTION = 0x2e,
    DWARF_VARIABLE = 0x34,
    DWARF_NAMESPACE = 0x39,
};

enum dwarf_attribute {
    DWARF_AT_LOCATION = 0x02,
    DWARF_AT_BIT_SIZE = 0x0d,
    DWARF_AT_PRODUCER = 0x25,
    DWARF_AT_ARTIFICIAL = 0x34,
    DWARF_AT_MEMBER_LOCATION = 0x38,
    DWARF_AT_DECLARATION = 0x3c,
    DWARF_AT_ENCODING = 0x3e,
    DWARF_AT_FRAME_BASE = 0x40,
    DWARF_AT_TYPE = 0x49,
    DWARF_AT_DATA_LOCATION = 0x50,
    DWARF_AT_CALL_FILE = 0x58,
    DWARF_AT_CALL_LINE = 0x59,
    DWARF_AT_ALL_CALLS = 0x7a,
    DWARF_AT_GNU_VECTOR = 0x2107,
    DWARF_AT_GNU_ALL_CALLS = 0x2117,
};

/* Room for libdw's Dwarf_Die or Dwarf_Attribute. The first word of an entry identifies it. */
struct dwarf_entry {
    void *opaque[4];
};

/* libdw's Dwarf_Op. */
struct dwarf_operation {
    uint8_t code;
    uint64_t operand, second_operand, offset;
};

/* Those that return an int give 0 for success, apart from `tag` and `has_address`. A function that
 * takes an attribute fails for NULL. */
extern struct libdw_functions {
    const char *(*symbol_at)(void *module, uint64_t address, uint64_t *offset, Elf64_Sym *symbol,
                             void *section, void *elf, void *bias);
    int (*child)(struct dwarf_entry *parent, struct dwarf_entry *child);
    int (*sibling)(struct dwarf_entry *entry, struct dwarf_entry *next);
    int (*tag)(struct dwarf_entry *entry);
    int (*has_address)(struct dwarf_entry *entry, uint64_t address);
    const char *(*name)(struct dwarf_entry *entry);
    /* Also looks in the entry's declaration, and in the function of which it is an inlined copy. */
    void *(*attribute)(struct dwarf_entry *entry, unsigned name, struct dwarf_entry *room);
    int (*number)(void *attribute, uint64_t *value);
    const char *(*string)(void *attribute);
    void *(*reference)(void *attribute, struct dwarf_entry *entry);
    int (*expression)(void *attribute, struct dwarf_operation **operations, size_t *count);
    void *(*operand)(void *attribute, const struct dwarf_operation *operation,
                     struct dwarf_entry *room);
    int (*address)(void *attribute, uint64_t *address);
    int (*plain_type)(struct dwarf_entry *type, struct dwarf_entry *without_typedefs);
    int (*size)(struct dwarf_entry *type, uint64_t *size);
    int (*files)(void *unit, void **files, size_t *count);
    const char *(*file_name)(void *files, size_t index, void *time, void *length);
} libdw;

/* False if libdw is missing. */
bool dwarf_entries_load(void);

#define DWARF_FOR_EACH_CHILD(each, parent)                                                         \
    for (struct dwarf_entry each##_room,                                                           \
         *(each) = libdw.child(parent, &each##_room) == 0 ? &each##_room : NULL;                   \
         (each); (each) = libdw.sibling(each, each) == 0 ? (each) : NULL)

static inline bool dwarf_has(struct dwarf_entry *entry, enum dwarf_attribute name)
{
    return libdw.attribute(entry, name, &(struct dwarf_entry){0}) != NULL;
}

static inline bool dwarf_number(struct dwarf_entry *entry, enum dwarf_attribute name,
                                uint64_t *value)
{
    return libdw.number(libdw.attribute(entry, name, &(struct dwarf_entry){0}), value) == 0;
}

/* The type of a variable or member, of an array's elements, or of what a pointer points at; without
 * typedefs and qualifiers. False if it has none. */
static inline bool dwarf_type_of(struct dwarf_entry *entry, struct dwarf_entry *type)
{
    return libdw.reference(libdw.attribute(entry, DWARF_AT_TYPE, &(struct dwarf_entry){0}), type) &&
           libdw.plain_type(type, type) == 0;
}
