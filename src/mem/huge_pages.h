/* Moves buffers that keep being copied between processes to huge pages. The kernel pins each page
 * that it copies from or to another process, which with small pages takes as long as the copying.
 * The program sees no difference, and its memory grows by little or nothing. */
#pragma once

#include "base/compiler.h"

/* Notes that the range is about to be copied. Says whether most of it is in huge pages. */
bool huge_pages_note_use(uintptr_t start, size_t size);
