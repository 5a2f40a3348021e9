/* Reads the frames of a CPython thread, in this process or another. Takes no lock and allocates
 * nothing. */
#pragma once

#include "diagnostics/python_layout.h"

#include <sys/types.h>

enum { PYTHON_FILE_SIZE = 256, PYTHON_FUNCTION_SIZE = 80 };

/* In place of a process id: plain loads, for frames that nobody can free meanwhile. With an id, the
 * kernel checks each address, so frames that change give a wrong or empty answer and no fault. */
enum { PYTHON_READ_DIRECTLY = 0 };

/* Goes from a thread's innermost frame outwards. */
struct python_cursor {
    const struct python_layout *layout;
    pid_t process;
    int steps_left;
    uint64_t next;

    /* Of the present frame. */
    uint64_t code, linetable, linetable_size;
    int64_t position; /* of its instruction, in bytes */
    int32_t first_line;
    char file[PYTHON_FILE_SIZE]; /* the end of the path, if that is too long */
};

void python_cursor_start(struct python_cursor *cursor, const struct python_layout *layout,
                         pid_t process, uint64_t thread_state);

/* Moves to the first frame, or to the next. False if there is none. */
bool python_cursor_next(struct python_cursor *cursor);

/* 0 if the instruction has none. Takes time in proportion to the function's length. */
int python_cursor_line(const struct python_cursor *cursor);

/* Copies from the table that the line comes from, and returns the number of bytes. */
size_t python_cursor_linetable(const struct python_cursor *cursor, uint64_t offset, void *bytes,
                               size_t room);

void python_cursor_function(const struct python_cursor *cursor, char name[PYTHON_FUNCTION_SIZE]);

bool python_read_memory(pid_t process, uint64_t address, void *bytes, size_t size);
