/* Reads a small file that a user wrote, such as a parameter file, one line at a time. A byte-order
 * mark, any kind of line end, blank lines, surrounding space and # comments are dropped. */
#pragma once

#include "base/compiler.h"

/* `line` may be changed. `place` is "PATH:LINE", for messages. An error ends the reading. */
typedef int text_line_handler(char *line, const char *place, void *context);

/* Refuses a file of more than `limit` bytes. `what` names it in messages: "parameter file". */
int text_file_read(const char *path, const char *what, size_t limit, text_line_handler *handler,
                   void *context);

/* Cuts the space from both ends, in place. */
char *text_trim(char *text);
