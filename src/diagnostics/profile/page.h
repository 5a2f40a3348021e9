/* The profile as one HTML page. It has no scripts and loads nothing, and no part of it grows beyond
 * a fixed size with the number of ranks. */
#pragma once

#include "diagnostics/profile/job_profile.h"

#include <stdio.h>

void profile_page_write(FILE *out, const struct job_profile *profile);
