#include "hardware/cpus.h"

#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool kernel_needs_more_than(size_t size)
{
    cpu_set_t *bits = malloc(size);
    bool refused = bits && sched_getaffinity(0, size, bits) != 0 && errno == EINVAL;
    free(bits);
    return refused;
}

/* The kernel tells its size only by refusing smaller ones; see sched_getaffinity(2). */
static size_t mask_size(void)
{
    static _Atomic size_t known;
    if (known == 0) {
        size_t size = sizeof(cpu_set_t);
        while (kernel_needs_more_than(size))
            size *= 2;
        known = size;
    }
    return known;
}

struct cpu_mask *cpu_masks_create(int count)
{
    size_t size = mask_size();
    struct cpu_mask *masks = calloc(MAX(count, 1), sizeof *masks + size);
    for (int i = 0; masks && i < count; i++)
        masks[i] = (struct cpu_mask){size, (cpu_set_t *)((char *)(masks + count) + i * size)};
    return masks;
}

int cpu_mask_next(const struct cpu_mask *mask, int previous)
{
    for (int cpu = previous + 1; (size_t)cpu < mask->size * CHAR_BIT; cpu++)
        if (cpu_mask_has(mask, cpu))
            return cpu;
    return -1;
}

int cpu_mask_at(const struct cpu_mask *mask, int position)
{
    assert(position >= 0 && cpu_mask_count(mask) > 0);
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

bool cpu_mask_oversubscribed(const struct cpu_mask *mask, int processes)
{
    return processes > 1 && (processes > cpu_mask_count(mask) || exceeds_quota(processes));
}

void cpus_migrate_to(int cpu)
{
    if (cpu < 0 || cpu == sched_getcpu())
        return;
    struct cpu_mask *masks = cpu_masks_create(2);
    if (!masks)
        return;
    struct cpu_mask *allowed = &masks[0], *target = &masks[1];
    cpu_mask_read(allowed, 0);
    cpu_mask_add(target, cpu);
    if (cpu_mask_has(allowed, cpu) && cpu_mask_bind(target))
        cpu_mask_bind(allowed);
    free(masks);
}

void cpus_bind_like(pid_t process)
{
    struct cpu_mask *cpus = cpu_masks_create(1);
    if (!cpus)
        return;
    cpu_mask_read(cpus, process);
    cpu_mask_bind(cpus); /* an empty mask is refused, which changes nothing */
    free(cpus);
}
