/* Where Weft is installed. A tree can be moved, so each command finds it from its own path. */
#pragma once

#include <limits.h>

/* Writes the absolute path of `relative`, such as "lib" or "bin/mpiexec". It need not exist. */
int prefix_path(const char *relative, char path[PATH_MAX]);
