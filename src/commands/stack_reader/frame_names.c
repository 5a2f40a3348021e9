#include "commands/stack_reader/frame_names.h"

#include "base/clock.h"
#include "base/dynamic_library.h"
#include "diagnostics/dwarf_entries.h"
#include "diagnostics/source_lines.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

enum { INLINE_LIMIT = 32, NESTING_LIMIT = 64 };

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

static void *module_of(struct frame frame)
{
    bool can_read = frame.file && frame.file->descriptor >= 0 && clock_now() < frame_names_deadline;
    void *module = can_read ? source_module(frame.file->open_path) : NULL;
    return module && dwarf_entries_load() ? module : NULL;
}

/* In a stripped file, the nearest symbol may be another function's. */
static const char *find_symbol(struct frame frame)
{
    uint64_t offset;
    Elf64_Sym symbol;
    void *module = module_of(frame);
    const char *name =
        module ? libdw.symbol_at(module, frame.offset, &offset, &symbol, NULL, NULL, NULL) : NULL;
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
    return tag == DWARF_MODULE || tag == DWARF_NAMESPACE || tag == DWARF_FUNCTION ||
           tag == DWARF_BLOCK || tag == DWARF_CLASS || tag == DWARF_STRUCTURE;
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool find_chain(struct dwarf_entry *parent, struct inline_chain *chain, int depth)
{
    struct dwarf_entry entry;
    if (depth == NESTING_LIMIT || chain->count == INLINE_LIMIT || libdw.child(parent, &entry) != 0)
        return false;
    do {
        int tag = libdw.tag(&entry);
        if ((tag == DWARF_FUNCTION || tag == DWARF_INLINED) &&
            libdw.has_address(&entry, chain->address) > 0) {
            chain->entries[chain->count++] = entry;
            find_chain(&entry, chain, depth + 1);
            return true;
        }
        if (may_hold_functions(tag) && find_chain(&entry, chain, depth + 1))
            return true;
    } while (libdw.sibling(&entry, &entry) == 0);
    return false;
}

/* Moves to the line from which an inlined function was called. */
static void find_call(struct dwarf_entry *inlined, struct source_line *line)
{
    struct dwarf_entry room;
    uint64_t file, number;
    void *files;
    bool is_known =
        libdw.number(libdw.attribute(inlined, DWARF_AT_CALL_FILE, &room), &file) == 0 &&
        libdw.number(libdw.attribute(inlined, DWARF_AT_CALL_LINE, &room), &number) == 0 &&
        libdw.files(line->unit, &files, &(size_t){0}) == 0;
    line->file = is_known ? libdw.file_name(files, file, NULL, NULL) : NULL;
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
        const char *name = libdw.name(&chain.entries[i]);
        add_line(&named->lines, name ? name : "", line);
        find_call(&chain.entries[i], &line);
    }
    /* Only a C++ symbol says more than the source's name: it has the class. */
    char function[SOURCE_TEXT_SIZE];
    const char *name = chain.count > 0 ? libdw.name(&chain.entries[0]) : NULL;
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
