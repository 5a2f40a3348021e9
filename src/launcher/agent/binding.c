#include "launcher/agent/binding.h"

#include "bootstrap/agent_contact.h"
#include "hardware/hwloc.h"
#include "launcher/common/job.h"
#include "launcher/tree/route.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_THREADS_IN_A_CORE = 8 };

/* The allowed CPUs of each core, cache or package, with neighbours next to each other. */
struct units {
    struct cpu_mask *items;
    int count;
};

static struct cpu_mask *allowed;
static struct cpu_mask *bound; /* by local rank; NULL if the ranks are unbound */
static bool oversubscribed;
static int spread_from = -1; /* a position among the allowed CPUs */

/* The sockets by which this job holds CPUs against others, until it ends. */
static int *claims;
static int claim_count;

static struct cpu_mask *create_masks(int count)
{
    struct cpu_mask *masks = cpu_masks_create(count);
    if (!masks)
        die("out of memory for CPU masks; free some, or run fewer ranks on this host");
    return masks;
}

static struct units find_units(enum binding kind)
{
    static const enum hardware_level levels[] = {[BIND_THREAD] = HARDWARE_THREAD,
                                                 [BIND_CORE] = HARDWARE_CORE,
                                                 [BIND_CACHE] = HARDWARE_L3_CACHE,
                                                 [BIND_NUMA] = HARDWARE_NUMA_NODE,
                                                 [BIND_PACKAGE] = HARDWARE_PACKAGE};
    struct cpu_mask *items = create_masks(cpu_mask_count(allowed));
    return (struct units){items, hardware_partition(levels[kind], allowed, items)};
}

static void release_claims_after(int kept)
{
    while (claim_count > kept)
        close(claims[--claim_count]);
}

static bool claim(const struct cpu_mask *unit)
{
    int before = claim_count;
    for (int i = 0; i < cpu_mask_count(unit); i++) {
        int descriptor = abstract_socket_bind(SOCKET_CPU, cpu_mask_at(unit, i), 0);
        if (descriptor < 0) {
            release_claims_after(before);
            return false;
        }
        claims[claim_count++] = descriptor;
    }
    return true;
}

/* Gives each rank `share` units that no other job holds, going round again if the host has too few.
 * False, with nothing bound, if other jobs are in the way. */
static bool bind_exclusively(struct units units, int rank_count, int share)
{
    int64_t asked = (int64_t)rank_count * share;
    int wanted = (int)MIN(asked, units.count), held = 0;
    int stride = job.options.scatter && share == 1 && wanted > 0 ? units.count / wanted : 1;
    struct cpu_mask *mine = create_masks(wanted);
    for (int offset = 0; offset < stride; offset++)
        for (int i = offset; i < units.count && held < wanted; i += stride)
            if (claim(&units.items[i]))
                cpu_mask_merge(&mine[held++], &units.items[i]);
    if (held == wanted) {
        bound = create_masks(rank_count);
        for (int rank = 0; rank < rank_count; rank++)
            for (int64_t i = 0; i < MIN(share, wanted); i++)
                cpu_mask_merge(&bound[rank], &mine[(i + (int64_t)rank * share) % wanted]);
        oversubscribed |= rank_count > claim_count;
    } else {
        release_claims_after(0);
    }
    free(mine);
    return held == wanted;
}

static void bind_in_blocks(struct units units, int rank_count)
{
    bound = create_masks(rank_count);
    for (int64_t rank = 0; rank < rank_count; rank++)
        cpu_mask_merge(&bound[rank], &units.items[rank * units.count / rank_count]);
}

static bool bind_as_asked(int rank_count)
{
    const char *host = job.hosts.items[job.host];
    struct units units = find_units(job.options.binding);
    if (units.count == 0)
        report_failure(EXIT_FAILURE,
                       "cannot bind on %s, which lacks hwloc (libhwloc.so.15) or the part that "
                       "--bind-to names; install it, or bind to something else",
                       host);
    else if (job.options.binding > BIND_CORE)
        bind_in_blocks(units, rank_count);
    else if (!bind_exclusively(units, rank_count, job.options.cores_per_rank))
        report("another job has bound its ranks to cores that this one needs on %s, so these ranks "
               "run unbound; wait for it, or run fewer ranks",
               host);
    free(units.items);
    return units.count > 0;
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

static struct units single_cpus(void)
{
    struct units units = {create_masks(cpu_mask_count(allowed)), cpu_mask_count(allowed)};
    for (int i = 0; i < units.count; i++)
        cpu_mask_add(&units.items[i], cpu_mask_at(allowed, i));
    return units;
}

/* Most jobs are settled by counting, with no topology. */
static void bind_if_it_helps(int rank_count)
{
    int cpus = cpu_mask_count(allowed);
    if (rank_count == 1 || oversubscribed || cpus > rank_count * MOST_THREADS_IN_A_CORE)
        return;
    struct units units = {0};
    if (cores_have_several_threads()) {
        if (cpus % rank_count == 0)
            units = find_units(cpus == rank_count ? BIND_THREAD : BIND_CORE);
    } else if (cpus == rank_count) {
        units = single_cpus();
    }
    if (units.count == rank_count)
        bind_exclusively(units, rank_count, 1);
    free(units.items);
}

/* The kernel has just found this process an idle CPU, and would find another job a different one.
 */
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
    claims = allocate(cpu_mask_count(allowed), sizeof *claims);
    oversubscribed = cpu_mask_oversubscribed(allowed, rank_count);
    if (job.options.binding == BIND_AUTO)
        bind_if_it_helps(rank_count);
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

bool binding_is_crowded(void)
{
    return oversubscribed;
}

const char *binding_describe(int local_rank)
{
    static char *text;
    if (!bound)
        return "unbound";
    const struct cpu_mask *cpus = &bound[local_rank];
    text = resize(text, sizeof "bound to CPUs" + cpu_mask_count(cpus) * sizeof ",2147483647", 1);
    char *end = text + sprintf(text, "bound to CPU%s", cpu_mask_count(cpus) > 1 ? "s" : "");
    for (int i = 0; i < cpu_mask_count(cpus); i++)
        end += sprintf(end, "%c%d", i > 0 ? ',' : ' ', cpu_mask_at(cpus, i));
    return text;
}
