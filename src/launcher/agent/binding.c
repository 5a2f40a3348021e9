#include "launcher/agent/binding.h"

#include "base/error.h"
#include "hardware/sysfs.h"
#include "launcher/agent/binding_monitor.h"
#include "launcher/agent/rank_environment.h"
#include "launcher/agent/ranks.h"
#include "launcher/agent/reservations.h"
#include "launcher/common/cpu_list.h"
#include "launcher/common/report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct share_rule *const rule = &job.options.share_rule;
static struct cpu_mask *allowed;
static struct cpu_topology topology;
static struct cpu_mask *bound; /* by local rank; NULL if the ranks are unbound */
static bool oversubscribed;
static int spread_from = -1; /* a position among the allowed CPUs */

static const char *host_name(void)
{
    return job.hosts.items[job.host];
}

/* Ranks then learn their places, but are not bound. */
static bool is_synthetic(void)
{
    return *job.synthetic_topology;
}

static struct cpu_mask *create_masks(int count)
{
    return check_allocation(cpu_masks_create(count));
}

static void bind_to_shares(const struct cpu_topology *cpus, struct cpu_share *shares)
{
    if (rule->cycle_level != SHARE_NO_LEVEL)
        shares_cycle(cpus, rule->cycle_level, ranks.count, shares);
    free(bound);
    bound = create_masks(ranks.count);
    for (int rank = 0; rank < ranks.count; rank++)
        share_add_to_mask(cpus, shares[rank], &bound[rank]);
}

static void unbind(void)
{
    struct cpu_mask *none = create_masks(1);
    reservations_keep(none);
    free(none);
    free(bound);
    bound = NULL;
}

static struct cpu_mask *merge_bound(void)
{
    struct cpu_mask *all = create_masks(1);
    for (int rank = 0; rank < ranks.count; rank++)
        cpu_mask_merge(all, &bound[rank]);
    return all;
}

static int load_whole_topology(void)
{
    return topology.cpus ? 0 : hardware_load_topology(&topology, job.synthetic_topology);
}

static int load_topology(void)
{
    TRY(load_whole_topology());
    return job_restrict_topology(&topology);
}

/* The default */

/* OMP_NUM_THREADS has a count for each level of nesting. 0 if there is no count. */
static int count_in(const struct job_application *application, const char *variable)
{
    const char *text = rank_environment_lookup(application, variable);
    int64_t product = 1;
    for (char *end; text; text = *end == ',' ? end + 1 : NULL) {
        long count = strtol(text, &end, 10);
        if (count < 1 || count > JOB_RANK_LIMIT || (product *= count) > JOB_RANK_LIMIT)
            return 0;
        if (*end != ',')
            return (int)product;
    }
    return 0;
}

static bool openmp_binds(const struct job_application *application)
{
    const char *policy = rank_environment_lookup(application, "OMP_PROC_BIND");
    const char *intel = rank_environment_lookup(application, "KMP_AFFINITY");
    if (intel && (strcasestr(intel, "compact") || strcasestr(intel, "scatter") ||
                  strcasestr(intel, "balanced")))
        return true;
    return policy ? strcasecmp(policy, "false") != 0
                  : rank_environment_lookup(application, "OMP_PLACES") != NULL;
}

/* An OpenMP that started while its rank was released would bind to other ranks' CPUs for good. */
static bool may_release_ranks(void)
{
    for (int rank = 0; rank < ranks.count; rank++)
        if (openmp_binds(&job.applications[job_application_of(ranks.items[rank].number)]))
            return false;
    return job.options.monitors_binding;
}

/* Returns whether ranks whose threads do not fit must run unbound. Slurm's count is only room, and
 * an OpenMP that binds threads would put those of all unbound ranks on the same CPUs. */
static bool count_threads(int *threads)
{
    bool need_room = false;
    const struct job_application *previous = NULL;
    for (int rank = 0; rank < ranks.count; rank++) {
        const struct job_application *application =
            &job.applications[job_application_of(ranks.items[rank].number)];
        if (application == previous) {
            threads[rank] = threads[rank - 1];
            continue;
        }
        int declared = count_in(previous = application, "OMP_NUM_THREADS");
        need_room |= declared > 1 && !openmp_binds(application);
        threads[rank] = declared ? declared : MAX(count_in(application, "SLURM_CPUS_PER_TASK"), 1);
    }
    return need_room;
}

/* There is only one way to divide two CPUs. */
static bool find_default_topology(void)
{
    if (topology.cpus)
        return true;
    return (cpu_mask_count(allowed) == 2
                ? cpu_topology_create_flat(&topology, allowed)
                : sysfs_read_topology(&topology, allowed, SYSFS_SYSTEM)) == 0;
}

static bool reserve_all(void)
{
    for (int i = 0, cpu = -1; i < cpu_mask_count(allowed); i++)
        if (!reservation_take(cpu = cpu_mask_next(allowed, cpu)))
            return false;
    return true;
}

/* A share's spare cores are left to jobs that ask for binding. */
static void keep_needed_cores(const int *threads)
{
    struct cpu_mask *kept = create_masks(1);
    for (int rank = 0; rank < ranks.count; rank++) {
        for (int i = 0, cores = 0; i < topology.count; i++) {
            if (!cpu_mask_has(&bound[rank], topology.cpus[i].number))
                continue;
            if ((cores += cpu_topology_starts(&topology, HARDWARE_CORE, i)) > threads[rank])
                break;
            cpu_mask_add(kept, topology.cpus[i].number);
        }
    }
    reservations_keep(kept);
    free(kept);
}

static void bind_by_default(void)
{
    if (ranks.count == 1 || oversubscribed)
        return;
    int *threads = xcalloc(ranks.count, sizeof *threads);
    struct cpu_share *shares = xcalloc(ranks.count, sizeof *shares);
    bool need_room = count_threads(threads);
    /* Of jobs that start at the same instant, only the one that gets the first CPU goes on. */
    if (reservation_take(cpu_mask_next(allowed, -1)) && find_default_topology() &&
        (shares_divide(&topology, ranks.count, threads, shares) ||
         (!need_room && shares_divide(&topology, ranks.count, NULL, shares))) &&
        reserve_all()) {
        bind_to_shares(&topology, shares);
        keep_needed_cores(threads);
        if (may_release_ranks())
            binding_monitor_start(allowed, bound);
    } else {
        unbind();
    }
    free(shares);
    free(threads);
}

/* As on a real host, but ranks beyond the CPUs get places too. */
static void place_on_synthetic(void)
{
    int *threads = xcalloc(ranks.count, sizeof *threads);
    struct cpu_share *shares = xcalloc(ranks.count, sizeof *shares);
    count_threads(threads);
    if (!shares_divide(&topology, ranks.count, threads, shares) &&
        !shares_divide(&topology, ranks.count, NULL, shares))
        for (int64_t rank = 0; rank < ranks.count; rank++)
            shares[rank] = (struct cpu_share){(int)(rank * topology.count / ranks.count), 1};
    bind_to_shares(&topology, shares);
    free(shares);
    free(threads);
}

/* Binding that was asked for */

/* Reserves the ranks' CPUs. If other jobs have some, drops those from `free_cpus` with their whole
 * `level`, and returns false. */
static bool reserve_bound(struct cpu_topology *free_cpus, enum hardware_level level)
{
    struct cpu_mask *wanted = merge_bound(), *left = create_masks(1);
    for (int first = 0, end = 0; first < free_cpus->count; first = end) {
        bool taken = false;
        do {
            int cpu = free_cpus->cpus[end].number;
            taken |= cpu_mask_has(wanted, cpu) && !is_synthetic() && !reservation_take(cpu);
        } while (++end < free_cpus->count && !cpu_topology_starts(free_cpus, level, end));
        if (!taken)
            share_add_to_mask(free_cpus, (struct cpu_share){first, end - first}, left);
    }
    bool has_all = cpu_mask_count(left) == free_cpus->count;
    if (has_all)
        reservations_keep(wanted);
    cpu_topology_restrict(free_cpus, left);
    free(left);
    free(wanted);
    return has_all;
}

/* Plans again without the cores that other jobs have, for as long as enough are left. */
static bool keep_off_other_jobs(struct cpu_share *shares)
{
    struct cpu_topology free_cpus = {xcalloc(topology.count, sizeof *topology.cpus),
                                     topology.count};
    memcpy(free_cpus.cpus, topology.cpus, topology.count * sizeof *topology.cpus);
    bool fits = true;
    while (fits && !reserve_bound(&free_cpus, rule->bind_level))
        if ((fits =
                 free_cpus.count > 0 && shares_follow_rule(&free_cpus, rule, ranks.count, shares)))
            bind_to_shares(&free_cpus, shares);
    free(free_cpus.cpus);
    return fits;
}

static void warn_of_overlap(void)
{
    const char *units = rule->bind_level == HARDWARE_CORE ? "cores" : "hardware threads";
    launcher_report(
        "%d ranks on %s ask for %d %s each, which do not fit the %d that the job may use "
        "there, so ranks share some or get fewer; ask for less, or allow it with "
        "--bind-to %s:overload-allowed",
        ranks.count, host_name(), rule->width, units,
        cpu_topology_count(&topology, rule->bind_level),
        rule->bind_level == HARDWARE_CORE ? "core" : "hwthread");
}

static int check_levels(void)
{
    if (rule->bind_level != SHARE_NO_LEVEL &&
        topology.cpus[0].resources[rule->bind_level] == HARDWARE_ABSENT)
        return fail(WEFT_ERR_ARG, "it lacks the part that --bind-to names; bind to something else");
    int count = rule->per_resource ? cpu_topology_count(&topology, rule->map_level) : 0;
    if (rule->per_resource && ranks.count > (int64_t)rule->per_resource * count)
        return fail(WEFT_ERR_ARG,
                    "it gets %d ranks, but ppr allows %d on each of %d; start fewer ranks, or say "
                    "with -ppn how many a host gets",
                    ranks.count, rule->per_resource, count);
    if (job.options.assumed_resources && count != job.options.assumed_resources)
        launcher_report(
            "%s has %d of what ppr counts, but its ranks were counted for the %d of %s; "
            "say with -ppn how many ranks a host gets",
            host_name(), count, job.options.assumed_resources, job.hosts.items[0]);
    return 0;
}

static int bind_by_rule(void)
{
    TRY(check_levels());
    struct cpu_share *shares = xcalloc(ranks.count, sizeof *shares);
    bool fits = shares_follow_rule(&topology, rule, ranks.count, shares);
    bool exclusive = rule->bind_level == HARDWARE_CORE || rule->bind_level == HARDWARE_THREAD;
    if (!fits && job.options.overload == OVERLOAD_REFUSE) {
        free(shares);
        return fail(WEFT_ERR_ARG, "its ranks would share cores, which no-overload forbids; start "
                                  "fewer, or ask for fewer cores");
    }
    bind_to_shares(&topology, shares);
    if (exclusive && !keep_off_other_jobs(shares)) {
        unbind();
        launcher_report(
            "another job has bound its ranks to cores that this one needs on %s, so these ranks "
            "run unbound; wait for it, or run fewer ranks",
            host_name());
    } else if (!fits && job.options.overload == OVERLOAD_WARN) {
        warn_of_overlap();
    }
    free(shares);
    return 0;
}

/* Such ranks go where they are told, whoever else is there. */
static int bind_by_lists(void)
{
    TRY(load_whole_topology());
    bound = create_masks(ranks.count);
    for (int rank = 0; rank < ranks.count; rank++) {
        int index = job.options.binding == BIND_RANK_LISTS ? ranks.items[rank].number : rank;
        const char *list = job.cpu_lists.items[index % job.cpu_lists.count];
        if (*list)
            TRY(cpu_list_select(list, &topology, &bound[rank]));
        else
            cpu_mask_merge(&bound[rank], allowed);
        for (int cpu = -1;
             *list && !is_synthetic() && (cpu = cpu_mask_next(&bound[rank], cpu)) >= 0;)
            reservation_take(cpu);
    }
    return 0;
}

/* Hydra's rr follows the kernel's numbers. */
static void bind_in_turns(void)
{
    bound = create_masks(ranks.count);
    for (int rank = 0; rank < ranks.count; rank++)
        cpu_mask_add(&bound[rank], cpu_mask_at(allowed, rank));
}

/* Narrows the allowed CPUs to those of --cpu-set. */
static int apply_cpu_set(void)
{
    TRY(load_topology());
    if (!is_synthetic()) {
        memset(allowed->bits, 0, allowed->size);
        share_add_to_mask(&topology, (struct cpu_share){0, topology.count}, allowed);
    }
    return 0;
}

static int bind_ranks(void)
{
    enum binding_kind kind = job.options.binding;
    if (*job.cpu_set)
        TRY(apply_cpu_set());
    oversubscribed = cpu_mask_oversubscribed(allowed, ranks.count);
    if (kind == BIND_LOCAL_LISTS || kind == BIND_RANK_LISTS)
        return bind_by_lists();
    if (!*job.cpu_set && (kind == BIND_RULE || (kind == BIND_AUTO && is_synthetic())))
        TRY(load_topology());
    if (kind == BIND_IN_TURNS)
        bind_in_turns();
    if (kind == BIND_RULE)
        return bind_by_rule();
    if (kind == BIND_AUTO && is_synthetic())
        place_on_synthetic();
    else if (kind == BIND_AUTO)
        bind_by_default();
    return 0;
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

/* More ranks than CPUs are dealt out back and forth. Neighbours can then run at the same time, and
 * neither a run of busy ranks nor every second one ends up on one CPU. */
int binding_first_cpu(int local_rank)
{
    if (spread_from < 0)
        return -1;
    int cpus = cpu_mask_count(allowed), step = local_rank % cpus;
    return cpu_mask_at(allowed, spread_from + (local_rank / cpus % 2 ? cpus - 1 - step : step));
}

/* The kernel balances ranks that yield so badly that it may leave most of them on one CPU, so the
 * monitor keeps them where they began. No CPU is reserved, as no rank has one to itself. */
static void monitor_oversubscribed(void)
{
    int cpus = cpu_mask_count(allowed);
    if (cpus == 1 || ranks.count <= cpus || !may_release_ranks())
        return;
    int *threads = xcalloc(ranks.count, sizeof *threads);
    bool need_room = count_threads(threads);
    free(threads);
    if (need_room)
        return;
    struct cpu_mask *dealt = create_masks(ranks.count);
    for (int rank = 0; rank < ranks.count; rank++)
        cpu_mask_add(&dealt[rank], binding_first_cpu(rank));
    binding_monitor_start(allowed, dealt);
}

bool binding_choose(void)
{
    allowed = create_masks(1);
    cpu_mask_read(allowed, 0);
    int error = bind_ranks();
    if (job.options.needs_cpu_each && ranks.count > cpu_mask_count(allowed)) {
        launcher_report_failure(EXIT_FAILURE,
                                "%d ranks are more than the %d CPUs of %s; start fewer, or leave "
                                "out --nooversubscribe",
                                ranks.count, cpu_mask_count(allowed), host_name());
        return false;
    }
    if (error && job.options.binding_is_optional) {
        unbind();
    } else if (error) {
        char detail[ERROR_DETAIL_SIZE];
        error_detail(error, detail);
        launcher_report_failure(EXIT_FAILURE, "cannot bind on %s: %s", host_name(), detail);
        return false;
    }
    if (bound && !is_synthetic()) {
        struct cpu_mask *used = merge_bound();
        oversubscribed |= ranks.count > cpu_mask_count(used);
        free(used);
    } else if (ranks.count > 1) {
        spread_from = own_position() + 1; /* a rank woken on the busy agent's CPU would move */
        if (job.options.binding == BIND_AUTO && !is_synthetic())
            monitor_oversubscribed();
    }
    return true;
}

const struct cpu_mask *binding_of(int local_rank)
{
    if (is_synthetic())
        return NULL;
    return bound ? &bound[local_rank] : *job.cpu_set ? allowed : NULL;
}

struct hardware_place binding_place_of(int local_rank)
{
    return bound ? cpu_topology_locate(&topology, &bound[local_rank]) : HARDWARE_NO_PLACE;
}

bool binding_is_oversubscribed(void)
{
    return oversubscribed;
}

const char *binding_describe(int local_rank)
{
    static char *text;
    const struct cpu_mask *cpus = bound ? &bound[local_rank] : binding_of(local_rank);
    if (!cpus)
        return "unbound";
    int count = cpu_mask_count(cpus);
    text = xreallocarray(text, sizeof "placed on synthetic CPUs" + count * sizeof ",2147483647", 1);
    char *end =
        text + sprintf(text, "%s CPU%s", is_synthetic() ? "placed on synthetic" : "bound to",
                       count > 1 ? "s" : "");
    for (int i = 0, cpu = -1; i < count; i++)
        end += sprintf(end, "%c%d", i > 0 ? ',' : ' ', cpu = cpu_mask_next(cpus, cpu));
    return text;
}
