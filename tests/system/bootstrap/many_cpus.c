/* For LD_PRELOAD: a host with 2,048 CPUs, of which a process may use CPUS_ALLOWED from 1,500 on. */
#include <errno.h>
#include <sched.h>
#include <stdlib.h>

enum { POSSIBLE = 2048, FIRST = 1500 };

int sched_getaffinity(pid_t process, size_t size, cpu_set_t *mask)
{
    (void)process;
    if (size < CPU_ALLOC_SIZE(POSSIBLE)) {
        errno = EINVAL;
        return -1;
    }
    const char *count = getenv("CPUS_ALLOWED");
    CPU_ZERO_S(size, mask);
    for (long cpu = FIRST; count && cpu < FIRST + strtol(count, NULL, 10); cpu++)
        CPU_SET_S(cpu, size, mask);
    return 0;
}
