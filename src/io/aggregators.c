#include "io/aggregators.h"

#include "bootstrap/bootstrap.h"

#include <assert.h>
#include <stdlib.h>

enum { DEFAULT_AGGREGATORS = 64 }; /* if there are fewer hosts */

struct io_host {
    int ranks, aggregators;
    int first;  /* the position of its ranks among those of all hosts */
    int placed; /* aggregators that have got their rank */
};

/* With a multiple of the striping factor, each aggregator keeps to the same storage servers. */
static int default_count(const struct file_hints *hints, int size, int hosts)
{
    int64_t count = MIN(MAX(hosts, DEFAULT_AGGREGATORS), size), factor = hints->striping_factor;
    if (factor == 0)
        return (int)count;
    int64_t multiple = MIN((count + factor - 1) / factor, size / factor) * factor;
    return (int)(multiple >= hosts ? multiple : count);
}

/* Lists the host of each aggregator in `order`. The first `used` entries of `open` are the hosts
 * that have ranks. */
static void deal(struct io_host *hosts, int *open, int used, int *order, int count)
{
    for (int dealt = 0; dealt < count;) {
        assert(used > 0);
        int turns = MIN(used, count - dealt), still_open = 0;
        for (int turn = 0; turn < turns; turn++) {
            int host = order[dealt++] = open[(int64_t)turn * used / turns];
            if (++hosts[host].aggregators < hosts[host].ranks)
                open[still_open++] = host;
        }
        used = still_open;
    }
}

/* Replaces each host in `order` by its next aggregator. `by_host` has the ranks, sorted by host. */
static void place(struct io_host *hosts, const int *by_host, int *order, int count)
{
    for (int index = 0; index < count; index++) {
        struct io_host *host = &hosts[order[index]];
        int64_t within = (int64_t)host->placed++ * host->ranks / host->aggregators;
        order[index] = by_host[host->first + within];
    }
}

int io_aggregators_choose(const struct file_hints *hints, int size, int host_limit,
                          io_host_finder *host_of, const void *context,
                          struct io_aggregators *aggregators)
{
    struct io_host *hosts =
        calloc(1, (size_t)host_limit * (sizeof *hosts + sizeof(int)) + (size_t)size * sizeof(int));
    if (!hosts)
        return fail_no_memory("the list of a file's aggregators");
    int *open = (int *)(hosts + host_limit), *by_host = open + host_limit, used = 0;
    for (int rank = 0; rank < size; rank++)
        if (hosts[host_of(context, rank)].ranks++ == 0)
            open[used++] = host_of(context, rank);
    for (int host = 0, end = 0; host < host_limit; host++)
        hosts[host].first = end += hosts[host].ranks;
    for (int rank = size - 1; rank >= 0; rank--)
        by_host[--hosts[host_of(context, rank)].first] = rank;

    int count = hints->aggregators ? hints->aggregators : default_count(hints, size, used);
    int *ranks = calloc((size_t)count, sizeof *ranks);
    if (ranks) {
        deal(hosts, open, used, ranks, count);
        place(hosts, by_host, ranks, count);
        *aggregators = (struct io_aggregators){count, ranks};
    }
    free(hosts);
    return ranks ? 0 : fail_no_memory("the list of a file's aggregators");
}

static int host_in_job(const void *group, int rank)
{
    return bootstrap_host_of(group_process(group, rank));
}

static int one_host(const void *group, int rank)
{
    (void)group, (void)rank;
    return 0;
}

/* Jobs number their hosts differently, so the ranks of several jobs count as one host's. */
int file_find_aggregators(struct file *file)
{
    const struct group *group = file->comm->group;
    if (file->aggregators.ranks)
        return 0;
    io_host_finder *host_of = host_in_job;
    for (int rank = 0; rank < group->size; rank++)
        if (group_process(group, rank) >= this_job.size)
            host_of = one_host;
    return io_aggregators_choose(&file->hints, group->size, this_job.host_count, host_of, group,
                                 &file->aggregators);
}

int64_t io_domain_size(const struct file_hints *hints)
{
    int64_t unit = MAX(hints->striping_unit, 1);
    return MAX(hints->buffer_size / unit, 1) * unit;
}
