/* The page's tables of files, one-sided calls and GPU memory. A job without those gets none. */
#pragma once

#include "diagnostics/profile/job_profile.h"

#include <stdio.h>

void data_tables_write(FILE *out, const struct job_profile *profile);
