/* The cores, caches and packages of this host, from hwloc. Loading it takes longer than a whole
 * small job, so it is loaded only here. */
#pragma once

#include "cli/mpiexec/job.h"
#include "hardware/cpus.h"

/* Parts of the machine, with neighbours next to each other. */
struct units {
    struct cpu_mask *items;
    int count;
};

/* The parts of one kind that have allowed CPUs, and those CPUs. None if hwloc is missing or the
 * machine has no such part. */
struct units topology_units(enum binding kind, const struct cpu_mask *allowed);
