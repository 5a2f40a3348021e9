/* Where a rank is in its Python program. In a rank without CPython 3.9 to 3.14, nothing is found.
 */
#pragma once

#include "diagnostics/python_frames.h"
#include "diagnostics/source_lines.h"

/* Before a thread's first MPI call. Callers take turns. */
void python_note_thread(void);

/* What a reader needs to know of a rank. Its address is on the status page. */
extern struct python_runtime {
    struct python_layout layout;
    uint64_t main_thread_state; /* that of the first thread to call MPI */
    int64_t state_offset;       /* from a thread's current_call to the address of its state */
} python_runtime;

static inline bool python_is_present(void)
{
    return python_runtime.layout.minor != 0;
}

/* A thread of a rank, as another process or a signal handler sees it. */
struct python_thread {
    pid_t process;
    uint64_t runtime; /* the address of python_runtime there */
    uint64_t call;    /* that of the thread's current_call, or 0 for the main thread */
};

struct python_frame {
    char function[PYTHON_FUNCTION_SIZE];
    char place[SOURCE_TEXT_SIZE]; /* "solver.py:42" */
};

/* Gives the innermost frames, from the inside out, and returns their number. Leaves out those of
 * Python's own start-up and imports. Async-signal-safe, and the thread need not be stopped. */
int python_stack_read(struct python_thread thread, struct python_frame *frames, int most);

/* The line from which the thread calls MPI, or "". */
void python_place_read(struct python_thread thread, char place[SOURCE_TEXT_SIZE]);

/* Moves a new cursor to that line's frame: the innermost one that is not mpi4py's own. */
bool python_find_caller(struct python_cursor *cursor);

/* False, with "" as the place, if the frame has no line. */
bool python_describe(const struct python_cursor *cursor, char place[SOURCE_TEXT_SIZE]);

/* Whether an object file is that of mpi4py or ctypes, whose addresses tell a user nothing. */
bool python_is_binding(const char *object);

/* Joins the address of a call with the Python line that led to it, which may be "". The result's
 * `object` is in `buffer`, unless it is the one that was given. */
struct code_address python_join(struct code_address call, const char *place, char *buffer,
                                size_t size);
