#include "diagnostics/python_stack.h"

#include "diagnostics/current_call.h"

#include <stdio.h>
#include <string.h>

struct python_runtime python_runtime;
static THREAD_LOCAL uint64_t own_state;

void python_note_thread(void)
{
    static bool has_looked;
    if (!has_looked)
        python_runtime.layout = python_layout_find();
    has_looked = true;
    if (!python_is_present())
        return;
    own_state = python_thread_state();
    /* Volatile, or gcc subtracts the offsets in a way that the linker refuses for a program. */
    volatile uintptr_t state = (uintptr_t)&own_state, call = (uintptr_t)&current_call;
    python_runtime.state_offset = (int64_t)(state - call);
    if (!python_runtime.main_thread_state)
        python_runtime.main_thread_state = own_state;
}

/* The cursor has no frames if the rank has no Python. */
static void start_in(struct python_thread thread, struct python_runtime *runtime,
                     struct python_cursor *cursor)
{
    if (!python_read_memory(thread.process, thread.runtime, runtime, sizeof *runtime) ||
        runtime->layout.kind_shift < 0 || runtime->layout.kind_shift > 16)
        *runtime = (struct python_runtime){0};
    uint64_t state = runtime->main_thread_state;
    if (state && thread.call &&
        !python_read_memory(thread.process, thread.call + runtime->state_offset, &state,
                            sizeof state))
        state = 0;
    python_cursor_start(cursor, &runtime->layout, thread.process, state);
}

static bool is_frozen(const struct python_cursor *cursor)
{
    return strncmp(cursor->file, "<frozen ", strlen("<frozen ")) == 0;
}

bool python_is_binding(const char *object)
{
    return strstr(object, "/mpi4py/MPI.") || strstr(object, "/libffi.") ||
           strstr(object, "/_ctypes.");
}

/* Not any path with "/mpi4py/", since users give their own folders that name too. */
static bool is_in_binding(const struct python_cursor *cursor)
{
    return strstr(cursor->file, "-packages/mpi4py/");
}

bool python_find_caller(struct python_cursor *cursor)
{
    struct python_cursor innermost;
    bool has_innermost = false;
    while (python_cursor_next(cursor)) {
        if (is_frozen(cursor))
            continue;
        if (!is_in_binding(cursor))
            return true;
        if (!has_innermost)
            innermost = *cursor;
        has_innermost = true;
    }
    if (has_innermost)
        *cursor = innermost;
    return has_innermost;
}

/* Without printf, for signal handlers. */
bool python_describe(const struct python_cursor *cursor, char place[SOURCE_TEXT_SIZE])
{
    char number[16] = "", *digit = number + sizeof number - 1;
    for (int line = python_cursor_line(cursor); line > 0; line /= 10)
        *--digit = (char)('0' + line % 10);
    *place = '\0';
    if (!*digit)
        return false;
    *--digit = ':';
    const char *name = basename(cursor->file);
    size_t length = strnlen(name, SOURCE_TEXT_SIZE - sizeof number);
    for (size_t i = 0; i < length; i++)
        place[i] = (char)((unsigned char)name[i] < ' ' ? '?' : name[i]);
    memcpy(place + length, digit, strlen(digit) + 1);
    return true;
}

int python_stack_read(struct python_thread thread, struct python_frame *frames, int most)
{
    struct python_runtime runtime;
    struct python_cursor cursor;
    int count = 0;
    start_in(thread, &runtime, &cursor);
    while (count < most && python_cursor_next(&cursor))
        if (!is_frozen(&cursor) && python_describe(&cursor, frames[count].place))
            python_cursor_function(&cursor, frames[count++].function);
    return count;
}

void python_place_read(struct python_thread thread, char place[SOURCE_TEXT_SIZE])
{
    struct python_runtime runtime;
    struct python_cursor cursor;
    *place = '\0';
    start_in(thread, &runtime, &cursor);
    if (python_find_caller(&cursor))
        python_describe(&cursor, place);
}

struct code_address python_join(struct code_address call, const char *place, char *buffer,
                                size_t size)
{
    if (python_is_binding(call.object))
        call = (struct code_address){"", 0};
    if (!*place)
        return call;
    snprintf(buffer, size, "%s\n%s", call.object, place);
    return (struct code_address){buffer, call.offset};
}
