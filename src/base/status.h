/* What a finished operation reports. Each ABI has its own layout for it. */
#pragma once

#include "base/compiler.h"

struct status {
    int source, tag;
    int error;
    bool cancelled;
    bool empty;    /* of a null or inactive request */
    int64_t bytes; /* packed */
};
