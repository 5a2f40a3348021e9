/* The frames of the program's functions that lead to this thread's MPI call. */
#pragma once

#include "base/compiler.h"

/* DWARF's numbers for the registers. */
#if defined(__aarch64__)
enum { FRAME_POINTER_REGISTER = 29, STACK_POINTER_REGISTER = 31 };
#else
enum { FRAME_POINTER_REGISTER = 6, STACK_POINTER_REGISTER = 7 };
#endif

struct stack_frame {
    const void *resumes_at; /* in its function */
    const void *returns_to; /* in that of its caller */
    uintptr_t stack_pointer, frame_pointer;
    uintptr_t end; /* the canonical frame address, which is the caller's stack pointer */
};

/* These are false if there is no such frame, or the stack cannot be unwound. */
bool frame_of_caller(struct stack_frame *frame);
bool frame_holding(uintptr_t address, struct stack_frame *frame);

/* The end of the outermost frame, which tells the stacks of threads and coroutines apart. */
uintptr_t stack_identity(void);
