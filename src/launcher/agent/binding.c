#include "launcher/agent/binding.h"

#include "bootstrap/abstract_socket.h"
#include "hardware/hwloc.h"
#include "launcher/common/job.h"
#include "launcher/common/report.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { THREADS_PER_CORE_LIMIT = 8 };

/* The allowed CPUs of each core, cache or package, with neighbours next to each other. */
struct cpu_groups {
    struct cpu_mask *items;
    int count;
};

static struct cpu_mask *allowed;
static struct cpu_mask *bound; /* by local rank; NULL if the ranks are unbound */
static bool oversubscribed;
static int spread_from = -1; /* a position among the allowed CPUs */

/* The sockets by which this job reserves CPUs against other jobs, until it ends. */
static int *reservations;
static int reservation_count;

static struct cpu_mask *create_masks(int count)
{
    struct cpu_mask *masks = cpu_masks_create(count);
    if (!masks)
        launcher_fatal("out of memory for CPU masks; free some, or run fewer ranks on this host");
    return masks;
}

static struct cpu_groups find_groups(enum binding_level kind)
{
    static const enum hardware_level levels[] = {[BIND_THREAD] = HARDWARE_THREAD,
                                                 [BIND_CORE] = HARDWARE_CORE,
                                                 [BIND_CACHE] = HARDWARE_L3_CACHE,
                                                 [BIND_NUMA] = HARDWARE_NUMA_NODE,
                                                 [BIND_PACKAGE] = HARDWARE_PACKAGE};
    struct cpu_mask *items = create_masks(cpu_mask_count(allowed));
    return (struct cpu_groups){items, hardware_partition(levels[kind], allowed, items)};
}

static void release_reservations_after(int kept)
{
    while (reservation_count > kept)
        close(reservations[--reservation_count]);
}

static bool reserve(const struct cpu_mask *group)
{
    int before = reservation_count;
    for (int i = 0; i < cpu_mask_count(group); i++) {
        int descriptor = abstract_socket_bind(SOCKET_CPU, cpu_mask_at(group, i), 0);
        if (descriptor < 0) {
            release_reservations_after(before);
            return false;
        }
        reservations[reservation_count++] = descriptor;
    }
    return true;
}

/* Gives each rank `share` groups that no other job has reserved, wrapping round if the host has too
 * few. False, with nothing bound, if other jobs are in the way. */
static bool bind_exclusively(struct cpu_groups groups, int rank_count, int share)
{
    int64_t asked = (int64_t)rank_count * share;
    int wanted = (int)MIN(asked, groups.count), held = 0;
    int stride = job.options.scatter && share == 1 && wanted > 0 ? groups.count / wanted : 1;
    struct cpu_mask *mine = create_masks(wanted);
    for (int offset = 0; offset < stride; offset++)
        for (int i = offset; i < groups.count && held < wanted; i += stride)
            if (reserve(&groups.items[i]))
                cpu_mask_merge(&mine[held++], &groups.items[i]);
    if (held == wanted) {
        bound = create_masks(rank_count);
        for (int rank = 0; rank < rank_count; rank++)
            for (int64_t i = 0; i < MIN(share, wanted); i++)
                cpu_mask_merge(&bound[rank], &mine[(i + (int64_t)rank * share) % wanted]);
        oversubscribed |= rank_count > reservation_count;
    } else {
        release_reservations_after(0);
    }
    free(mine);
    return held == wanted;
}

static void bind_in_blocks(struct cpu_groups groups, int rank_count)
{
    bound = create_masks(rank_count);
    for (int64_t rank = 0; rank < rank_count; rank++)
        cpu_mask_merge(&bound[rank], &groups.items[rank * groups.count / rank_count]);
}

static bool bind_as_asked(int rank_count)
{
    const char *host = job.hosts.items[job.host];
    struct cpu_groups groups = find_groups(job.options.binding);
    if (groups.count == 0)
        launcher_report_failure(
            EXIT_FAILURE,
            "cannot bind on %s, which lacks hwloc (libhwloc.so.15) or the part that "
            "--bind-to names; install it, or bind to something else",
            host);
    else if (job.options.binding > BIND_CORE)
        bind_in_blocks(groups, rank_count);
    else if (!bind_exclusively(groups, rank_count, job.options.cores_per_rank))
        launcher_report(
            "another job has bound its ranks to cores that this one needs on %s, so these ranks "
            "run unbound; wait for it, or run fewer ranks",
            host);
    free(groups.items);
    return groups.count > 0;
}

static bool cores_have_several_threads(void)
{
    FILE *file = fopen("/sys/devices/system/cpu/smt/active", "re");
    if (!file)
        return false;
    bool active = getc(file) == '1';
    fclose(file);
    return active;
}

static struct cpu_groups single_cpus(void)
{
    struct cpu_groups groups = {create_masks(cpu_mask_count(allowed)), cpu_mask_count(allowed)};
    for (int i = 0; i < groups.count; i++)
        cpu_mask_add(&groups.items[i], cpu_mask_at(allowed, i));
    return groups;
}

/* Most jobs are settled by counting, with no topology. */
static void bind_by_default(int rank_count)
{
    int cpus = cpu_mask_count(allowed);
    if (rank_count == 1 || oversubscribed || cpus > rank_count * THREADS_PER_CORE_LIMIT)
        return;
    struct cpu_groups groups = {0};
    if (cores_have_several_threads()) {
        if (cpus % rank_count == 0)
            groups = find_groups(cpus == rank_count ? BIND_THREAD : BIND_CORE);
    } else if (cpus == rank_count) {
        groups = single_cpus();
    }
    if (groups.count == rank_count)
        bind_exclusively(groups, rank_count, 1);
    free(groups.items);
}

/* The kernel has just found this process an idle CPU, and would find another job a different
 * one. */
static int own_position(void)
{
    int position = 0;
    for (int cpu = sched_getcpu() - 1; cpu >= 0; cpu--)
        position += cpu_mask_has(allowed, cpu);
    return position;
}

bool binding_choose(int rank_count)
{
    allowed = create_masks(1);
    cpu_mask_read(allowed, 0);
    reservations = xcalloc(cpu_mask_count(allowed), sizeof *reservations);
    oversubscribed = cpu_mask_oversubscribed(allowed, rank_count);
    if (job.options.binding == BIND_AUTO)
        bind_by_default(rank_count);
    else if (job.options.binding != BIND_NONE && !bind_as_asked(rank_count))
        return false;
    if (!bound && !oversubscribed && rank_count > 1)
        spread_from = own_position() + 1; /* a rank woken on the busy agent's CPU would move */
    return true;
}

const struct cpu_mask *binding_of(int local_rank)
{
    return bound ? &bound[local_rank] : NULL;
}

int binding_first_cpu(int local_rank)
{
    return spread_from < 0 ? -1 : cpu_mask_at(allowed, spread_from + local_rank);
}

bool binding_is_oversubscribed(void)
{
    return oversubscribed;
}

const char *binding_describe(int local_rank)
{
    static char *text;
    if (!bound)
        return "unbound";
    const struct cpu_mask *cpus = &bound[local_rank];
    text = xreallocarray(text, sizeof "bound to CPUs" + cpu_mask_count(cpus) * sizeof ",2147483647",
                         1);
    char *end = text + sprintf(text, "bound to CPU%s", cpu_mask_count(cpus) > 1 ? "s" : "");
    for (int i = 0; i < cpu_mask_count(cpus); i++)
        end += sprintf(end, "%c%d", i > 0 ? ',' : ' ', cpu_mask_at(cpus, i));
    return text;
}
