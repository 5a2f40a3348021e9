#include "commands/stack_reader/frame_names.h"

#include "base/clock.h"
#include "base/dynamic_library.h"
#include "diagnostics/source_lines.h"

#include <elf.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

enum { INLINE_LIMIT = 32, NESTING_LIMIT = 64 };

/* DWARF's numbers. */
enum {
    TAG_CLASS = 0x02,
    TAG_BLOCK = 0x0b,
    TAG_STRUCTURE = 0x13,
    TAG_INLINED = 0x1d,
    TAG_MODULE = 0x1e,
    TAG_FUNCTION = 0x2e,
    TAG_NAMESPACE = 0x39,
    ATTRIBUTE_CALL_FILE = 0x58,
    ATTRIBUTE_CALL_LINE = 0x59,
};

/* Room for libdw's Dwarf_Die and Dwarf_Attribute. */
struct dwarf_entry {
    void *opaque[4];
};

static struct {
    const char *(*symbol_at)(void *module, uint64_t address, uint64_t *offset, Elf64_Sym *symbol,
                             void *section, void *elf, void *bias);
    int (*child)(struct dwarf_entry *parent, struct dwarf_entry *child);
    int (*sibling)(struct dwarf_entry *entry, struct dwarf_entry *next);
    int (*tag)(struct dwarf_entry *entry);
    int (*has_address)(struct dwarf_entry *entry, uint64_t address);
    const char *(*name)(struct dwarf_entry *entry);
    void *(*attribute)(struct dwarf_entry *entry, unsigned name, struct dwarf_entry *room);
    int (*number)(void *attribute, uint64_t *value);
    int (*files)(void *unit, void **files, size_t *count);
    const char *(*file_name)(void *files, size_t index, void *time, void *length);
} dw;

struct named_frame {
    struct frame frame;
    const char *symbol;
    bool has_lines;
    struct string_list lines; /* empty without debug information */
};

/* A function, and those that are inlined into it at an address. */
struct inline_chain {
    uint64_t address;
    struct dwarf_entry entries[INLINE_LIMIT];
    int count;
};

int64_t frame_names_deadline = INT64_MAX;

static bool load_libdw(void)
{
    const struct library_symbol symbols[] = {
        {"dwfl_module_addrinfo", &dw.symbol_at}, {"dwarf_child", &dw.child},
        {"dwarf_siblingof", &dw.sibling},        {"dwarf_tag", &dw.tag},
        {"dwarf_haspc", &dw.has_address},        {"dwarf_diename", &dw.name},
        {"dwarf_attr", &dw.attribute},           {"dwarf_formudata", &dw.number},
        {"dwarf_getsrcfiles", &dw.files},        {"dwarf_filesrc", &dw.file_name},
    };
    return dw.file_name || library_load("libdw.so.1", symbols, COUNT_OF(symbols));
}

static void *module_of(struct frame frame)
{
    bool can_read = frame.file && frame.file->descriptor >= 0 && clock_now() < frame_names_deadline;
    void *module = can_read ? source_module(frame.file->open_path) : NULL;
    return module && load_libdw() ? module : NULL;
}

/* In a stripped file, the nearest symbol may be another function's. */
static const char *find_symbol(struct frame frame)
{
    uint64_t offset;
    Elf64_Sym symbol;
    void *module = module_of(frame);
    const char *name =
        module ? dw.symbol_at(module, frame.offset, &offset, &symbol, NULL, NULL, NULL) : NULL;
    return name && offset < symbol.st_size ? name : "";
}

static int compare_frames(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct frame));
}

static struct named_frame *look_up(struct frame frame)
{
    static void *known;
    struct named_frame **found = tfind(&frame, &known, compare_frames);
    if (found)
        return *found;
    struct named_frame *named = xcalloc(1, sizeof *named);
    *named = (struct named_frame){.frame = frame, .symbol = find_symbol(frame)};
    check_allocation(tsearch(named, &known, compare_frames));
    return named;
}

const char *frame_symbol(struct frame frame)
{
    return look_up(frame)->symbol;
}

/* Leaves out a compiler's suffix such as ".cold", and a version. */
static void name_symbol(const char *symbol, char text[SOURCE_TEXT_SIZE])
{
    static bool can_demangle;
    if (text_starts_with(symbol, "_Z") && !can_demangle)
        can_demangle = library_load("libstdc++.so.6", NULL, 0);
    char *plain = xasprintf("%.*s", (int)strcspn(symbol, ".@"), symbol);
    source_describe_symbol(plain, text);
    free(plain);
}

/* dwarf_getscopes would miss the procedures of a Fortran module, contained ones, and those that
 * OpenMP outlines, whose parents do not cover the address. */
static bool may_hold_functions(int tag)
{
    return tag == TAG_MODULE || tag == TAG_NAMESPACE || tag == TAG_FUNCTION || tag == TAG_BLOCK ||
           tag == TAG_CLASS || tag == TAG_STRUCTURE;
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool find_chain(struct dwarf_entry *parent, struct inline_chain *chain, int depth)
{
    struct dwarf_entry entry;
    if (depth == NESTING_LIMIT || chain->count == INLINE_LIMIT || dw.child(parent, &entry) != 0)
        return false;
    do {
        int tag = dw.tag(&entry);
        if ((tag == TAG_FUNCTION || tag == TAG_INLINED) &&
            dw.has_address(&entry, chain->address) > 0) {
            chain->entries[chain->count++] = entry;
            find_chain(&entry, chain, depth + 1);
            return true;
        }
        if (may_hold_functions(tag) && find_chain(&entry, chain, depth + 1))
            return true;
    } while (dw.sibling(&entry, &entry) == 0);
    return false;
}

/* Moves to the line from which an inlined function was called. */
static void find_call(struct dwarf_entry *inlined, struct source_line *line)
{
    struct dwarf_entry room;
    uint64_t file, number;
    void *files;
    bool is_known = dw.number(dw.attribute(inlined, ATTRIBUTE_CALL_FILE, &room), &file) == 0 &&
                    dw.number(dw.attribute(inlined, ATTRIBUTE_CALL_LINE, &room), &number) == 0 &&
                    dw.files(line->unit, &files, &(size_t){0}) == 0;
    line->file = is_known ? dw.file_name(files, file, NULL, NULL) : NULL;
    line->number = is_known ? (int)number : 0;
}

static void add_line(struct string_list *lines, const char *function, struct source_line line)
{
    if (line.file)
        string_list_add_formatted(lines, "%.140s at %.80s:%d", *function ? function : "?",
                                  basename(line.file), line.number);
    else
        string_list_add_formatted(lines, "%.140s", *function ? function : "?");
}

static void find_lines(struct named_frame *named)
{
    struct source_line line;
    void *module = module_of(named->frame);
    if (!module || !source_find_line(module, named->frame.offset, &line))
        return;
    struct inline_chain chain = {.address = line.address};
    find_chain(line.unit, &chain, 0);
    for (int i = chain.count - 1; i > 0; i--) {
        const char *name = dw.name(&chain.entries[i]);
        add_line(&named->lines, name ? name : "", line);
        find_call(&chain.entries[i], &line);
    }
    /* Only a C++ symbol says more than the source's name: it has the class. */
    char function[SOURCE_TEXT_SIZE];
    const char *name = chain.count > 0 ? dw.name(&chain.entries[0]) : NULL;
    if (!name || text_starts_with(named->symbol, "_Z")) {
        name_symbol(named->symbol, function);
        name = function;
    }
    add_line(&named->lines, name, line);
}

void frame_describe(struct frame frame, bool with_offset, struct string_list *lines)
{
    struct named_frame *named = look_up(frame);
    /* The others' lines mean nothing to a user, and libc's take long to unpack. */
    if (!named->has_lines && frame.file && frame.file->owner == OWNER_PROGRAM)
        find_lines(named);
    named->has_lines = true;
    for (int i = 0; i < named->lines.count; i++)
        string_list_add(lines, named->lines.items[i]);
    if (named->lines.count > 0)
        return;
    char function[SOURCE_TEXT_SIZE];
    name_symbol(named->symbol, function);
    if (!frame.file)
        string_list_add(lines, "? in no file");
    else if (*function || !with_offset)
        string_list_add_formatted(lines, "%.140s in %.80s", *function ? function : "?",
                                  frame.file->name);
    else
        string_list_add_formatted(lines, "%.80s+0x%" PRIx64, frame.file->name, frame.offset);
}
