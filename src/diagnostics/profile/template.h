/* Writes the page's markup from templates: the .html files of this folder, which the build embeds
 * as strings (cmake/embed.cmake).
 *
 * A template is a list of parts. Each begins after a line `<!-- NAME -->`, and ends at the next
 * comment. `{{FIELD}}` in a part stands for a value. A backslash at the end of a line is left out,
 * together with the line break. */
#pragma once

#include <stdio.h>

#define FIELD(name, value)                                                                         \
    (const char *){name}, (const char *)                                                           \
    {                                                                                              \
        value                                                                                      \
    }

/* Writes one part. A FIELD follows for each field of the part, and then NULL. Values are escaped,
 * so they stay text. */
__attribute__((sentinel)) void template_write(FILE *out, const char *template, const char *part,
                                              ...);
