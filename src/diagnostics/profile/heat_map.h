/* The page's map of who sends to whom. */
#pragma once

#include "diagnostics/profile/job_profile.h"

#include <stdio.h>

void heat_map_write(FILE *out, const struct job_profile *profile);
