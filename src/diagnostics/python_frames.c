#include "diagnostics/python_frames.h"

#include <string.h>
#include <sys/uio.h>

enum { MOST_FRAMES = 2000, LONGEST_LINETABLE = 16 * MIB };

/* An owner from here on marks a frame that stands for C code. */
enum { OWNED_BY_C = 3 };

/* From the end of a string's or a bytes object's head, which its length follows. */
enum { BYTES_DATA = 16, STRING_STATE = 16 };

bool python_read_memory(pid_t process, uint64_t address, void *bytes, size_t size)
{
    if (process != PYTHON_READ_DIRECTLY)
        return process_vm_readv(process, &(struct iovec){bytes, size}, 1,
                                &(struct iovec){(void *)address, size}, 1, 0) == (ssize_t)size;
    memcpy(bytes, (const void *)address, size);
    return true;
}

/* An unsigned member of so many bytes; 0 if it cannot be read. */
static ALWAYS_INLINE uint64_t member(const struct python_cursor *cursor, uint64_t object,
                                     int64_t offset, size_t size)
{
    uint64_t value = 0;
    return object && python_read_memory(cursor->process, object + offset, &value, size) ? value : 0;
}

static uint64_t word(const struct python_cursor *cursor, uint64_t object, int64_t offset)
{
    return member(cursor, object, offset, sizeof(uint64_t));
}

/* Python keeps the bytes of a path that are not UTF-8 as U+DC80 to U+DCFF. */
static char *prepend_character(char *text, uint32_t code)
{
    if (code < 0x80 || (code >= 0xdc80 && code <= 0xdcff)) {
        *--text = (char)code;
        return text;
    }
    uint32_t limit = 0x40; /* of what fits in the leading byte */
    for (; code >= limit; code >>= 6, limit >>= 1)
        *--text = (char)(0x80 | (code & 0x3f));
    *--text = (char)((0x100 - 2 * limit) | code);
    return text;
}

static void read_wide_string(const struct python_cursor *cursor, uint64_t end, uint64_t length,
                             size_t width, char *text, size_t size)
{
    enum { LONGEST_CHARACTER = 4, HIGHEST_CHARACTER = 0x10ffff };
    uint8_t characters[PYTHON_FILE_SIZE * LONGEST_CHARACTER];
    char *first = text + size - 1;
    *first = '\0';
    if (!python_read_memory(cursor->process, end - length * width, characters, length * width))
        length = 0;
    while (length-- > 0 && first - text >= LONGEST_CHARACTER) {
        uint32_t code = 0;
        memcpy(&code, characters + length * width, width);
        first = prepend_character(first, MIN(code, HIGHEST_CHARACTER));
    }
    memmove(text, first, text + size - first);
}

/* As UTF-8. Of a long string it keeps the end. */
static void read_string(const struct python_cursor *cursor, uint64_t string, char *text,
                        size_t size)
{
    const struct python_layout *layout = cursor->layout;
    uint64_t length = word(cursor, string, layout->head), kept = MIN(length, size - 1);
    uint64_t state = member(cursor, string, layout->head + STRING_STATE, 4) >> layout->kind_shift;
    size_t width = state & 7;
    bool is_compact = state & 8, is_ascii = state & 16, has_wstr = layout->minor < 12;
    uint64_t data = string + layout->head + (is_ascii ? 24 + 8 * has_wstr : 40 + 16 * has_wstr);
    *text = '\0';
    if (!is_compact || width == 0 || width > 4)
        return;
    if (!is_ascii)
        read_wide_string(cursor, data + length * width, kept, width, text, size);
    else
        text[python_read_memory(cursor->process, data + length - kept, text, kept) ? kept : 0] = 0;
}

void python_cursor_start(struct python_cursor *cursor, const struct python_layout *layout,
                         pid_t process, uint64_t thread_state)
{
    cursor->layout = layout;
    cursor->process = process;
    cursor->steps_left = MOST_FRAMES;
    uint64_t holder =
        layout->thread.cframe ? word(cursor, thread_state, layout->thread.cframe) : thread_state;
    cursor->next = word(cursor, holder, layout->thread.current_frame);
}

static int64_t position_in(const struct python_cursor *cursor, uint64_t frame)
{
    const struct python_layout *layout = cursor->layout;
    if (layout->minor < 11) {
        int64_t index = (int32_t)member(cursor, frame, layout->frame.instruction, 4);
        return layout->minor == 10 ? 2 * index : index;
    }
    uint64_t bytecode = cursor->code + layout->code.bytecode;
    if (layout->code.tlbc) { /* a length, and then a pointer for each thread */
        int64_t index = (int64_t)member(cursor, frame, layout->frame.tlbc_index, 4);
        bytecode = word(cursor, word(cursor, cursor->code, layout->code.tlbc), 8 + 8 * index);
    }
    return (int64_t)(word(cursor, frame, layout->frame.instruction) - bytecode);
}

static bool enter_frame(struct python_cursor *cursor, uint64_t frame)
{
    const struct python_layout *layout = cursor->layout;
    if (layout->frame.owner && member(cursor, frame, layout->frame.owner, 1) >= OWNED_BY_C)
        return false;
    uint64_t code = word(cursor, frame, layout->frame.code) & ~UINT64_C(3); /* 3.14 has tags */
    if (word(cursor, code, layout->head - (int64_t)sizeof(void *)) != layout->code_type)
        return false;
    cursor->code = code;
    cursor->position = position_in(cursor, frame);
    cursor->first_line = (int32_t)member(cursor, code, layout->code.firstlineno, 4);
    cursor->linetable = word(cursor, code, layout->code.linetable);
    cursor->linetable_size = MIN(word(cursor, cursor->linetable, layout->head), LONGEST_LINETABLE);
    read_string(cursor, word(cursor, code, layout->code.filename), cursor->file,
                sizeof cursor->file);
    return *cursor->file;
}

bool python_cursor_next(struct python_cursor *cursor)
{
    while (cursor->next && cursor->steps_left-- > 0) {
        uint64_t frame = cursor->next;
        cursor->next = word(cursor, frame, cursor->layout->frame.previous);
        if (enter_frame(cursor, frame))
            return true;
    }
    return false;
}

void python_cursor_function(const struct python_cursor *cursor, char name[PYTHON_FUNCTION_SIZE])
{
    read_string(cursor, word(cursor, cursor->code, cursor->layout->code.name), name,
                PYTHON_FUNCTION_SIZE);
}

size_t python_cursor_linetable(const struct python_cursor *cursor, uint64_t offset, void *bytes,
                               size_t room)
{
    uint64_t address = cursor->linetable + cursor->layout->head + BYTES_DATA + offset;
    size_t size = MIN(cursor->linetable_size - offset, room);
    return size > 0 && python_read_memory(cursor->process, address, bytes, size) ? size : 0;
}

struct linetable_reader {
    const struct python_cursor *cursor;
    uint64_t done;
    uint8_t piece[512];
};

enum { END_OF_TABLE = -1 };

static int next_byte(struct linetable_reader *table)
{
    const struct python_cursor *cursor = table->cursor;
    uint64_t index = table->done % sizeof table->piece;
    if (table->done == cursor->linetable_size ||
        (index == 0 &&
         !python_cursor_linetable(cursor, table->done, table->piece, sizeof table->piece)))
        return END_OF_TABLE;
    table->done++;
    return table->piece[index];
}

/* 3.9 and 3.10 have pairs of bytes: a length of code, and a change of the line. In 3.9 the change
 * takes effect after that code, and in 3.10 before it. */
static int64_t line_from_pairs(struct linetable_reader *table)
{
    const struct python_cursor *cursor = table->cursor;
    bool changes_first = cursor->layout->minor == 10;
    int64_t line = cursor->first_line, end = 0;
    for (int length; (length = next_byte(table)) != END_OF_TABLE;) {
        int change = (next_byte(table) ^ 0x80) - 0x80;
        bool has_no_line = changes_first && change == INT8_MIN;
        if ((end += length) > cursor->position)
            return has_no_line ? 0 : changes_first ? line + change : line;
        line += has_no_line ? 0 : change;
    }
    return line;
}

/* Six bits in each byte, the lowest first, and the sign in the lowest bit of all. */
static int64_t next_signed(struct linetable_reader *table)
{
    int64_t value = 0;
    for (int shift = 0, byte = 0x40; (byte & 0x40) && shift < 36; shift += 6) {
        byte = next_byte(table);
        value |= (int64_t)(byte & 0x3f) << shift;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* Since 3.11, only an entry's first byte has its top bit set. Four bits then give its form, and
 * three the length of its code, less one, in units of two bytes. */
static int64_t line_from_locations(struct linetable_reader *table)
{
    enum { SAME_LINE = 10, WITH_CHANGE = 13, NO_LINE = 15 };
    int64_t line = table->cursor->first_line, end = 0;
    for (int byte; (byte = next_byte(table)) != END_OF_TABLE;) {
        if (!(byte & 0x80))
            continue;
        int form = byte >> 3 & 15;
        if (form > SAME_LINE && form != NO_LINE)
            line += form < WITH_CHANGE ? form - SAME_LINE : next_signed(table);
        if ((end += INT64_C(2) * ((byte & 7) + 1)) > table->cursor->position)
            return form == NO_LINE ? 0 : line;
    }
    return 0;
}

int python_cursor_line(const struct python_cursor *cursor)
{
    struct linetable_reader table = {.cursor = cursor};
    int64_t line =
        cursor->layout->minor < 11 ? line_from_pairs(&table) : line_from_locations(&table);
    return line > 0 && line <= INT32_MAX ? (int)line : 0;
}
