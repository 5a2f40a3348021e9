/* From a frame to its function and source line. Each address is looked up only once. */
#pragma once

#include "commands/stack_reader/unwind.h"
#include "launcher/common/string_list.h"

/* The symbol that covers the frame's address, or "". */
const char *frame_symbol(struct frame frame);

/* Adds "relax at heat.c:20", after the like for each function that is inlined there. Without debug
 * information it is "relax in heat", and without a symbol "heat+0x1a2b", or for ranks that need not
 * be at the very same instruction to be alike, "? in heat". */
void frame_describe(struct frame frame, bool with_offset, struct string_list *lines);

/* Large files on a slow disk take long. After this time by clock_now, no further one is read. */
extern int64_t frame_names_deadline;
