/* The addresses that the program passed to a thread's latest MPI call, so that a crash report can
 * name the argument at fault. Entry points set them, and hot ones only for their buffers. Their
 * names are in a table that tools/generator/call_arguments.py writes. */
#pragma once

#include "base/compiler.h"

enum { CALL_ARGUMENT_LIMIT = 6 };

extern THREAD_LOCAL struct call_arguments {
    const void *addresses[CALL_ARGUMENT_LIMIT];
} call_arguments;
