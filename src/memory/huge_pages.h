/* Long blocks for MPI_Alloc_mem, in huge pages. The kernel pins each page that it copies from or to
 * another process, which with small pages takes as long as the copying. The blocks are mappings of
 * their own, so that the program's heap stays as it is. */
#pragma once

#include "base/compiler.h"

enum { HUGE_PAGE = 2 * MIB };

/* NULL if the block is short, huge pages are not allowed, or there is no room. */
void *huge_pages_allocate(size_t size, size_t alignment);

/* False if it is not such a block. */
bool huge_pages_free(void *start);

/* Whether the address is in such a block. */
bool huge_pages_contain(uintptr_t address);
