/* Where on its host this process runs, as hwloc tells it. */
#pragma once

#include "base/compiler.h"

enum {
    HARDWARE_LEVELS = 8,   /* from the widest kind of resource to the narrowest */
    HARDWARE_SEVERAL = -1, /* the process may run on more than one of that kind */
    HARDWARE_ABSENT = -2,
};

/* Such as "hwloc://Core". */
const char *hardware_level_name(int level);

/* For each level, the number of the one resource that holds all the process's CPUs. */
int hardware_locate(int places[HARDWARE_LEVELS]);
