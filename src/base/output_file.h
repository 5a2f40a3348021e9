/* Writes a file that the user has asked for, so that a failure leaves an earlier one as it was. */
#pragma once

#include "base/compiler.h"

/* Refuses a path that output_file_write could not write, and one that names a program. Changes
 * nothing. Gives the absolute path, to be freed. `what` names the file in messages: "profile". */
int output_file_check(const char *path, const char *what, char **absolute);

/* Gives 0 or an errno value. A file is replaced in one step; a device or a pipe is written to. */
int output_file_write(const char *path, const char *data, size_t size);
