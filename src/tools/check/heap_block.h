/* Finds the block of malloc that holds an address, by reading the headers that glibc keeps. That
 * needs no hook in malloc, so it also knows blocks that are older than MPI. It knows the main
 * thread's heap, and the starts of blocks that have a mapping of their own. */
#pragma once

#include "base/compiler.h"

struct heap_block {
    enum { HEAP_UNKNOWN, HEAP_IN_USE, HEAP_FREED } state;
    uintptr_t start, end; /* which includes up to 23 bytes, or a page, that were not asked for */
};

/* For an address that is mapped. A block that seems to be in use and to have `wanted` bytes from
 * there on is taken on trust; any other answer is certain, or HEAP_UNKNOWN. */
struct heap_block heap_block_at(uintptr_t address, size_t wanted);
