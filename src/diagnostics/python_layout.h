/* Where CPython keeps a thread's frames. Its own functions for reading them need the GIL, which a
 * thread in MPI has usually released and must not wait for, and are of no use to another process.
 * So the frames are read from memory. */
#pragma once

#include "base/compiler.h"

/* Offsets in bytes, named after CPython's members. */
struct python_layout {
    int32_t minor;      /* of the version; 0 if this process has no CPython that can be read */
    int32_t head;       /* the size of PyObject, which ends with ob_type */
    int32_t kind_shift; /* of `kind` in a string's `state`; `compact` and `ascii` follow it */
    struct {
        int32_t cframe; /* if not 0, current_frame is in the struct that this points to */
        int32_t current_frame;
    } thread;
    struct {
        int32_t previous, code, instruction, owner, tlbc_index;
    } frame;
    struct {
        int32_t filename, name, linetable, firstlineno, bytecode, tlbc;
    } code;
    uint64_t code_type; /* the address of PyCode_Type */
};

/* Of the CPython in this process. */
struct python_layout python_layout_find(void);

/* These two need a layout to have been found. The state is the calling thread's PyThreadState, or
 * 0 if it has none or Python is not running. */
bool python_is_running(void);
uint64_t python_thread_state(void);
