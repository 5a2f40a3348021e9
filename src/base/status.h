/* What a finished operation reports. Each ABI has its own layout for it. */
#pragma once

#include "base/compiler.h"

struct status {
    int source, tag;
    int error;
    bool cancelled;
    int64_t bytes; /* packed */
};
