#include "hardware/cpus.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct cpu_mask cpu_mask_allowed(pid_t process)
{
    struct cpu_mask mask = {0};
    sched_getaffinity(process, sizeof mask, mask.parts);
    return mask;
}

int cpu_mask_at(const struct cpu_mask *mask, int position)
{
    position %= cpu_mask_count(mask);
    int cpu = 0;
    while (!cpu_mask_has(mask, cpu) || position-- > 0)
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

bool cpu_mask_crowded(const struct cpu_mask *mask, int processes)
{
    return processes > 1 && (processes > cpu_mask_count(mask) || exceeds_quota(processes));
}

void cpus_hop_to(int cpu)
{
    if (cpu < 0 || cpu == sched_getcpu())
        return;
    struct cpu_mask allowed = cpu_mask_allowed(0), target = {0};
    if (!cpu_mask_has(&allowed, cpu))
        return;
    cpu_mask_add(&target, cpu);
    if (cpu_mask_bind(&target))
        cpu_mask_bind(&allowed);
}

void cpus_bind_like(pid_t process)
{
    struct cpu_mask cpus = cpu_mask_allowed(process);
    cpu_mask_bind(&cpus); /* an empty mask is refused, which changes nothing */
}
