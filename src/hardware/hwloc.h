/* The packages, caches and cores of this host. This is Weft's only use of hwloc. Loading a topology
 * takes longer than a whole small job, so the library is opened only by these calls. */
#pragma once

#include "hardware/cpus.h"

/* Kinds of resource, from the widest to the narrowest. */
enum hardware_level {
    HARDWARE_PACKAGE,
    HARDWARE_DIE,
    HARDWARE_NUMA_NODE,
    HARDWARE_L3_CACHE,
    HARDWARE_L2_CACHE,
    HARDWARE_L1_CACHE,
    HARDWARE_CORE,
    HARDWARE_THREAD,
    HARDWARE_LEVELS
};

enum {
    HARDWARE_SEVERAL = -1, /* the thread may run on more than one resource of that kind */
    HARDWARE_ABSENT = -2,
};

/* Such as "hwloc://Core". */
const char *hardware_level_name(enum hardware_level level);

/* For each level, the number of the one resource that holds all the calling thread's CPUs. */
int hardware_locate(int places[HARDWARE_LEVELS]);

/* Divides the allowed CPUs among the resources of one level, with neighbours next to each other.
 * `parts` has an empty mask for each allowed CPU. Returns how many it has filled, which is none if
 * hwloc is missing or the host has no such resource. Not thread-safe: it sets a variable in the
 * environment for a moment. */
int hardware_partition(enum hardware_level level, const struct cpu_mask *allowed,
                       struct cpu_mask *parts);
