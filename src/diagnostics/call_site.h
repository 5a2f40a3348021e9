/* From a return address in this process to a place in the program's source. */
#pragma once

#include "diagnostics/source_lines.h"

/* Takes a return address, such as call_site(&current_call). Reads no file, and `object` stays valid
 * for as long as it is loaded. */
struct code_address source_address(const void *return_address);

static inline const char *source_locate(const void *return_address, char text[SOURCE_TEXT_SIZE])
{
    return source_describe(source_address(return_address), text);
}
