/* What a finished operation reports. Each ABI has its own layout for it. */
#pragma once

#include "base/compiler.h"

struct status {
    int source, tag;
    int error;
    bool cancelled;
    bool refused;  /* of a send that its receiver has dropped, so that it can still be cancelled */
    bool empty;    /* of a null or inactive request */
    int64_t bytes; /* packed */
};
