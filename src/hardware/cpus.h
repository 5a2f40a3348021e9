/* The CPUs that a process may use, as far as they are known without a topology. */
#pragma once

#include "base/compiler.h"

#include <sched.h>

/* Linux's largest NR_CPUS. A cpu_set_t holds 1,024, and the kernel refuses a mask that has no room
 * for every CPU that the host could have. */
enum { CPU_LIMIT = 8192 };

struct cpu_mask {
    cpu_set_t parts[CPU_LIMIT / CPU_SETSIZE];
};

static inline int cpu_mask_count(const struct cpu_mask *mask)
{
    return CPU_COUNT_S(sizeof *mask, mask->parts);
}

static inline bool cpu_mask_has(const struct cpu_mask *mask, int cpu)
{
    return CPU_ISSET_S(cpu, sizeof *mask, mask->parts);
}

static inline void cpu_mask_add(struct cpu_mask *mask, int cpu)
{
    CPU_SET_S(cpu, sizeof *mask, mask->parts);
}

static inline void cpu_mask_remove(struct cpu_mask *mask, int cpu)
{
    CPU_CLR_S(cpu, sizeof *mask, mask->parts);
}

static inline void cpu_mask_merge(struct cpu_mask *mask, const struct cpu_mask *other)
{
    CPU_OR_S(sizeof *mask, mask->parts, mask->parts, other->parts);
}

/* Binds the calling thread. */
static inline bool cpu_mask_bind(const struct cpu_mask *mask)
{
    return sched_setaffinity(0, sizeof *mask, mask->parts) == 0;
}

/* The affinity mask of a process, or of this one for 0. Empty if it cannot be read. */
struct cpu_mask cpu_mask_allowed(pid_t process);

/* The CPU at a position of a mask that is not empty, counting round and round. */
int cpu_mask_at(const struct cpu_mask *mask, int position);

/* Whether so many busy processes exceed the mask, or this process's cgroup quota. */
bool cpu_mask_crowded(const struct cpu_mask *mask, int processes);

/* Moves the calling thread to an allowed CPU, and leaves it free to move on. */
void cpus_hop_to(int cpu);

/* Gives the calling thread the affinity mask of another process, if that can be read. */
void cpus_bind_like(pid_t process);
