/* The page's map of who sends to whom. */
#pragma once

#include "tools/profile/report.h"

#include <stdio.h>

void heat_map_write(FILE *out, const struct report *report);
