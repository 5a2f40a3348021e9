#include "launcher/agent/binding_monitor.h"

#include "launcher/agent/ranks.h"
#include "launcher/common/job.h"
#include "launcher/common/report.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The time between two looks at the ranks grows while all is well. It is also at least so many
 * times the CPU time of a look, which comes out of some rank's share. */
enum { SHORTEST_PERIOD = 40 * MILLISECOND, LONGEST_PERIOD = 640 * MILLISECOND };
enum { PERIOD_PER_COST = 1000, SUSPICIOUS_PERIOD_PER_COST = 200 };

enum { LOOKS_BEFORE_RELEASE = 3, FIRST_RELEASE_SECONDS = 4, DOUBLINGS = 16, DEPTH_LIMIT = 8 };

/* How much time an oversubscribed job may leave unused, in percent of one CPU's: for each of its
 * CPUs, and in all. Even on a large host, no two ranks should share a CPU while another idles. */
enum { TOLERATED_PER_CPU = 10, TOLERATED_IN_ALL = 75 };

/* Sums over the threads of a rank and of its descendants. */
struct rank_usage {
    int64_t ran, waited; /* for a CPU */
    int runnable;
};

static struct monitored_rank {
    struct rank_usage usage;
    int crowded_looks;   /* in a row, at which its own threads were in each other's way */
    int displaced_looks; /* likewise, at which other work was in theirs */
    int releases;
    int64_t released_until; /* 0 while it is bound */
} * monitored;

static const struct cpu_mask *job_cpus, *rank_cpus;
static int64_t last_look, period = SHORTEST_PERIOD;

static bool read_thread_file(pid_t process, pid_t thread, const char *name, char *text, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/%s", process, thread, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t length = read(file, text, size - 1);
    close(file);
    text[MAX(length, 0)] = '\0';
    return length > 0;
}

typedef void thread_visitor(pid_t process, pid_t thread, void *context);

// NOLINTNEXTLINE(misc-no-recursion)
static void visit_threads(pid_t process, int depth, thread_visitor *visit, void *context)
{
    char text[4096];
    snprintf(text, sizeof text, "/proc/%d/task", process);
    DIR *folder = depth < DEPTH_LIMIT ? opendir(text) : NULL;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        if (thread <= 0)
            continue;
        visit(process, thread, context);
        if (!read_thread_file(process, thread, "children", text, sizeof text))
            continue;
        pid_t child;
        for (char *next = text; (child = (pid_t)strtol(next, &next, 10)) > 0 && *next == ' ';)
            visit_threads(child, depth + 1, visit, context);
    }
    if (folder)
        closedir(folder);
}

/* schedstat begins with the nanoseconds on a CPU and in its queue, and stat "pid (name) state". */
static void add_usage(pid_t process, pid_t thread, void *context)
{
    struct rank_usage *usage = context;
    char text[128], *end;
    if (read_thread_file(process, thread, "schedstat", text, sizeof text)) {
        usage->ran += strtoll(text, &end, 10);
        usage->waited += strtoll(end, NULL, 10);
    }
    if (read_thread_file(process, thread, "stat", text, sizeof text) && (end = strrchr(text, ')')))
        usage->runnable += text_starts_with(end, ") R");
}

struct mask_change {
    const struct cpu_mask *from, *to;
    struct cpu_mask *scratch;
    bool had_new_mask; /* some thread, before the change */
};

/* A thread that the program has bound in another way stays so. */
static void change_mask(pid_t process, pid_t thread, void *context)
{
    (void)process;
    struct mask_change *change = context;
    struct cpu_mask *now = change->scratch;
    if (sched_getaffinity(thread, now->size, now->bits) != 0)
        return;
    change->had_new_mask |= CPU_EQUAL_S(now->size, now->bits, change->to->bits);
    if (CPU_EQUAL_S(now->size, now->bits, change->from->bits))
        sched_setaffinity(thread, change->to->size, change->to->bits);
}

/* Returns whether a thread had the new mask already. */
static bool move_rank(int rank, const struct cpu_mask *from, const struct cpu_mask *to)
{
    struct mask_change change = {from, to, check_allocation(cpu_masks_create(1)), false};
    visit_threads(ranks.items[rank].process, 0, change_mask, &change);
    bool had_new_mask = change.had_new_mask;
    visit_threads(ranks.items[rank].process, 0, change_mask, &change); /* any that began since */
    free(change.scratch);
    return had_new_mask;
}

static void release(int rank, const char *reason)
{
    struct monitored_rank *state = &monitored[rank];
    int64_t seconds = (int64_t)FIRST_RELEASE_SECONDS << MIN(state->releases, DOUBLINGS);
    *state = (struct monitored_rank){.usage = state->usage,
                                     .releases = state->releases + 1,
                                     .released_until = last_look + seconds * SECOND};
    /* Threads that the program gave all CPUs could not be told from the others afterwards. */
    bool is_final = move_rank(rank, &rank_cpus[rank], job_cpus);
    if (is_final)
        state->released_until = INT64_MAX;
    if (job.options.verbose && is_final)
        launcher_report("rank %d runs unbound from now on, as %s", ranks.items[rank].number,
                        reason);
    else if (job.options.verbose)
        launcher_report("rank %d runs unbound for %lld s, as %s", ranks.items[rank].number,
                        (long long)seconds, reason);
}

/* Returns for how long its threads have run since the last look. */
static int64_t look_at(int rank, int64_t interval)
{
    struct monitored_rank *state = &monitored[rank];
    struct rank_usage before = state->usage, now = {0};
    visit_threads(ranks.items[rank].process, 0, add_usage, &now);
    state->usage = now;
    int64_t ran = MAX(now.ran - before.ran, 0); /* a thread that ends takes its times along */
    if (state->released_until)
        return ran;
    int cpus = cpu_mask_count(&rank_cpus[rank]);
    bool displaced = now.waited - before.waited >= interval / 4 && ran < interval * cpus * 3 / 4;
    state->crowded_looks = now.runnable > cpus ? state->crowded_looks + 1 : 0;
    state->displaced_looks = displaced ? state->displaced_looks + 1 : 0;
    return ran;
}

/* Binds the ranks whose release is over, if they have at most so many busy threads. */
static void bind_due_ranks(int most_threads)
{
    for (int rank = 0; rank < ranks.count; rank++) {
        struct monitored_rank *state = &monitored[rank];
        if (ranks.items[rank].process <= 0 || !state->released_until ||
            state->released_until > last_look || state->usage.runnable > most_threads)
            continue;
        move_rank(rank, job_cpus, &rank_cpus[rank]);
        state->released_until = 0;
    }
}

/* Threads or ranks that take turns on their CPUs do best there, unless the job leaves others unused
 * or loses them to other work. Returns whether a rank that stays bound may have to be released
 * soon. */
static bool release_ranks(bool is_oversubscribed, bool has_unused_cpu)
{
    bool is_suspicious = false;
    for (int rank = 0; rank < ranks.count; rank++) {
        struct monitored_rank *state = &monitored[rank];
        if (ranks.items[rank].process <= 0)
            continue;
        if (is_oversubscribed && !has_unused_cpu)
            state->crowded_looks = state->displaced_looks = 0;
        if (state->crowded_looks >= LOOKS_BEFORE_RELEASE && has_unused_cpu)
            release(rank, "it has more busy threads than CPUs");
        else if (state->displaced_looks >= LOOKS_BEFORE_RELEASE)
            release(rank, is_oversubscribed
                              ? "it waits for its CPU while the job does not get all of the others"
                              : "other work runs on its CPUs");
        is_suspicious |= state->displaced_looks > 0 || (state->crowded_looks > 0 && has_unused_cpu);
    }
    return is_suspicious;
}

static int64_t own_cpu_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static void look(struct event_timer *timer)
{
    int64_t interval = clock_now() - last_look, cost = -own_cpu_time();
    int cpus = cpu_mask_count(job_cpus);
    int64_t unused = interval * cpus;
    last_look += interval;
    for (int rank = 0; rank < ranks.count; rank++)
        if (ranks.items[rank].process > 0)
            unused -= look_at(rank, interval);
    bool is_oversubscribed = ranks.count > cpus;
    int64_t tolerated = is_oversubscribed
                            ? interval * MIN(cpus * TOLERATED_PER_CPU, TOLERATED_IN_ALL) / 100
                            : interval / 4;
    bool has_unused_cpu = unused >= tolerated;
    bool is_suspicious = release_ranks(is_oversubscribed, has_unused_cpu);
    if (!is_oversubscribed)
        bind_due_ranks(INT_MAX);
    else if (!has_unused_cpu)
        bind_due_ranks(1);
    cost += own_cpu_time();
    period = is_suspicious ? SHORTEST_PERIOD : MIN(2 * period, LONGEST_PERIOD);
    int per_cost = is_suspicious ? SUSPICIOUS_PERIOD_PER_COST : PERIOD_PER_COST;
    event_timer_start(&main_loop, timer, MAX(period, cost * per_cost));
}

void binding_monitor_start(const struct cpu_mask *allowed, const struct cpu_mask *shares)
{
    static struct event_timer timer = {.expired = look};
    job_cpus = allowed;
    rank_cpus = shares;
    monitored = xcalloc(ranks.count, sizeof *monitored);
    last_look = clock_now();
    for (int rank = 0; ranks.count > cpu_mask_count(allowed) && rank < ranks.count; rank++)
        monitored[rank].released_until = last_look;
    event_timer_start(&main_loop, &timer, period);
}
