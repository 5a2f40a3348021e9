/* Moves buffers that keep being copied between processes to huge pages. The kernel pins each page
 * that it copies from or to another process, which with small pages takes as long as the copying.
 * Addresses, contents and the NUMA node stay, and the memory grows by little or nothing. */
#pragma once

#include "base/compiler.h"

#include <sys/mman.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* since Linux 6.1 */
#endif

enum { HUGE_PAGE = 2 * MIB };

/* Whether the kernel can do it, and its settings allow it. */
bool huge_pages_are_allowed(void);

/* Notes that the range is about to be copied. Says whether most of it is in huge pages. */
bool huge_pages_note_use(uintptr_t start, size_t size);
