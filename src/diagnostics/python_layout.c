#include "diagnostics/python_layout.h"

#include <stdlib.h>
#include <string.h>

/* NULL in a program without CPython. None of them needs the GIL. */
#define FROM_PYTHON(symbol) __asm__(#symbol) __attribute__((weak, visibility("default")))
extern const char *python_version(void) FROM_PYTHON(Py_GetVersion);
extern int python_is_initialized(void) FROM_PYTHON(Py_IsInitialized);
extern void *python_own_state(void) FROM_PYTHON(PyGILState_GetThisThreadState);
extern const uint64_t python_debug_offsets[] FROM_PYTHON(_PyRuntime);
extern const void *const python_code_type[] FROM_PYTHON(PyCode_Type);
extern const void *const python_type_type[] FROM_PYTHON(PyType_Type);

enum { HEAD = 16, FREE_THREADED_HEAD = 32, KIND_SHIFT = 2, FREE_THREADED_KIND_SHIFT = 8 };

/* For a 64-bit build. */
static const struct python_layout fixed_layouts[] = {
    {9, HEAD, KIND_SHIFT, {0, 24}, {24, 32, 104, 0, 0}, {104, 112, 120, 40, 0, 0}, 0},
    {10, HEAD, KIND_SHIFT, {0, 24}, {24, 32, 96, 0, 0}, {104, 112, 120, 40, 0, 0}, 0},
    {11, HEAD, KIND_SHIFT, {56, 8}, {48, 32, 56, 69, 0}, {112, 120, 136, 72, 184, 0}, 0},
    {12, HEAD, KIND_SHIFT, {56, 0}, {8, 0, 56, 70, 0}, {112, 120, 136, 68, 192, 0}, 0},
};

/* Later versions begin _PyRuntime with _Py_DebugOffsets, an array of offsets for debuggers. These
 * are the indices at which its parts for threads, frames and code objects begin. */
static const struct debug_offsets_parts {
    int minor, thread, frame, code;
} debug_offsets_parts[] = {{13, 19, 28, 34}, {14, 22, 31, 39}};

static struct python_layout from_debug_offsets(const struct debug_offsets_parts *parts)
{
    if (memcmp(python_debug_offsets, "xdebugpy", sizeof *python_debug_offsets) != 0)
        return (struct python_layout){0};
    const uint64_t *thread = python_debug_offsets + parts->thread,
                   *frame = python_debug_offsets + parts->frame,
                   *code = python_debug_offsets + parts->code;
    bool is_free_threaded = python_debug_offsets[2] != 0;
    bool has_tlbc = is_free_threaded && parts->minor >= 14; /* each thread has its own bytecode */
    return (struct python_layout){.minor = parts->minor,
                                  .head = is_free_threaded ? FREE_THREADED_HEAD : HEAD,
                                  .kind_shift = has_tlbc ? FREE_THREADED_KIND_SHIFT : KIND_SHIFT,
                                  .thread.current_frame = (int32_t)thread[4],
                                  .frame = {.previous = (int32_t)frame[1],
                                            .code = (int32_t)frame[2],
                                            .instruction = (int32_t)frame[3],
                                            .owner = (int32_t)frame[5],
                                            .tlbc_index = has_tlbc ? (int32_t)frame[7] : 0},
                                  .code = {.filename = (int32_t)code[1],
                                           .name = (int32_t)code[2],
                                           .linetable = (int32_t)code[4],
                                           .firstlineno = (int32_t)code[5],
                                           .bytecode = (int32_t)code[9],
                                           .tlbc = has_tlbc ? (int32_t)code[10] : 0}};
}

/* 0 for an alpha or a beta, such as "3.14.0b1", whose structs are not yet the release's. */
static long minor_of(const char *version)
{
    char stage = version[strspn(version, "0123456789.")];
    bool is_settled = strncmp(version, "3.", 2) == 0 && stage != 'a' && stage != 'b';
    return is_settled ? strtol(version + 2, NULL, 10) : 0;
}

static struct python_layout layout_of_version(const char *version)
{
    long minor = minor_of(version);
    for (size_t i = 0; i < COUNT_OF(fixed_layouts); i++)
        if (fixed_layouts[i].minor == minor)
            return fixed_layouts[i];
    for (size_t i = 0; i < COUNT_OF(debug_offsets_parts); i++)
        if (debug_offsets_parts[i].minor == minor)
            return from_debug_offsets(&debug_offsets_parts[i]);
    return (struct python_layout){0};
}

struct python_layout python_layout_find(void)
{
    if (!python_version || !python_is_initialized || !python_own_state || !python_debug_offsets ||
        !python_code_type || !python_type_type)
        return (struct python_layout){0};
    struct python_layout layout = layout_of_version(python_version());
    layout.code_type = (uintptr_t)python_code_type;
    /* A build that traces references has longer heads. */
    bool fits =
        layout.minor && python_code_type[layout.head / sizeof(void *) - 1] == python_type_type;
    return fits ? layout : (struct python_layout){0};
}

bool python_is_running(void)
{
    return python_is_initialized();
}

uint64_t python_thread_state(void)
{
    return python_is_running() ? (uintptr_t)python_own_state() : 0;
}
