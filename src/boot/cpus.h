/* The CPUs that a process may use, as far as they are known without a topology. */
#pragma once

#include "base/compiler.h"

#include <sched.h>

/* The affinity mask of a process, or of this one for 0. Empty if it cannot be read. */
cpu_set_t cpus_allowed(pid_t process);

/* The CPU at a position of a set that is not empty, counting round and round. */
int cpus_at(const cpu_set_t *set, int position);

/* Whether so many busy processes exceed the set, or this process's cgroup quota. */
bool cpus_crowded(const cpu_set_t *set, int processes);

/* Moves the calling thread to an allowed CPU, and leaves it free to move on. */
void cpus_hop_to(int cpu);
