/* The profile as JSON, for scripts. docs/guides/profiling.md has the format. */
#pragma once

#include "diagnostics/profile/job_profile.h"

#include <stdio.h>

void profile_json_write(FILE *out, const struct job_profile *profile);
