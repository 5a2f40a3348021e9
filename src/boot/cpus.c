#include "boot/cpus.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

cpu_set_t cpus_allowed(pid_t process)
{
    cpu_set_t set;
    if (sched_getaffinity(process, sizeof set, &set) != 0)
        CPU_ZERO(&set);
    return set;
}

int cpus_at(const cpu_set_t *set, int position)
{
    position %= CPU_COUNT(set);
    int cpu = 0;
    while (!CPU_ISSET(cpu, set) || position-- > 0)
        cpu++;
    return cpu;
}

/* The first two numbers of a cgroup's file; 0 for whatever is missing or is not a number. */
static void read_numbers(const char *mount, const char *group, const char *name, long numbers[2])
{
    char path[PATH_MAX], line[64] = "", *rest;
    int length = snprintf(path, sizeof path, "/sys/fs/cgroup%s%s/%s", mount, group, name);
    FILE *file = length < (int)sizeof path ? fopen(path, "re") : NULL;
    if (file) {
        if (!fgets(line, sizeof line, file))
            *line = '\0';
        fclose(file);
    }
    numbers[0] = strtol(line, &rest, 10);
    numbers[1] = strtol(rest, NULL, 10);
}

static bool exceeds_quota_of(const char *group, bool unified, int processes)
{
    long quota[2], period[2];
    if (unified) {
        read_numbers("", group, "cpu.max", quota);
        return quota[0] > 0 && processes * quota[1] > quota[0];
    }
    read_numbers("/cpu", group, "cpu.cfs_quota_us", quota);
    if (quota[0] <= 0)
        return false;
    read_numbers("/cpu", group, "cpu.cfs_period_us", period);
    return processes * period[0] > quota[0];
}

/* `line` is one of /proc/self/cgroup: "number:controllers:group". A group's ancestors limit it. */
static bool exceeds_quota_in(char *line, int processes)
{
    bool unified = strncmp(line, "0::", 3) == 0;
    char *group = strchr(line, '/');
    if (!group || !(unified || strstr(line, ":cpu:") || strstr(line, ":cpu,")))
        return false;
    group[strcmp(group, "/\n") == 0 ? 0 : strcspn(group, "\n")] = '\0';
    while (!exceeds_quota_of(group, unified, processes)) {
        char *last = strrchr(group, '/');
        if (!last)
            return false;
        *last = '\0';
    }
    return true;
}

static bool exceeds_quota(int processes)
{
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file)
        return false;
    char line[PATH_MAX];
    bool exceeds = false;
    while (!exceeds && fgets(line, sizeof line, file))
        exceeds = exceeds_quota_in(line, processes);
    fclose(file);
    return exceeds;
}

bool cpus_crowded(const cpu_set_t *set, int processes)
{
    return processes > 1 && (processes > CPU_COUNT(set) || exceeds_quota(processes));
}

void cpus_hop_to(int cpu)
{
    if (cpu < 0 || cpu == sched_getcpu())
        return;
    cpu_set_t allowed = cpus_allowed(0), target;
    if (!CPU_ISSET(cpu, &allowed))
        return;
    CPU_ZERO(&target);
    CPU_SET(cpu, &target);
    if (sched_setaffinity(0, sizeof target, &target) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}
