/* What kind of memory lies at an address. */
#pragma once

#include "memory/monitor.h"

/* Widens the range to whole mappings, if all of it is private, writable and anonymous. */
bool mappings_widen_anonymous(struct address_range *range);
