#include "launcher/agent/status_collector.h"

#include "commands/common/status_reader.h"
#include "launcher/agent/ranks.h"
#include "launcher/common/job.h"
#include "launcher/tree/route.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* For one pass over the ranks, after which the rest stay unknown. The agent does nothing else
 * meanwhile, and on an overloaded host it would otherwise delay the signal that ends the job. */
enum { PASS_LIMIT = 700 * MILLISECOND };

struct sampled_rank {
    struct status_reader reader;
    bool is_readable;
    enum rank_state state; /* if it is not */
};

static struct sampled_rank *sampled_ranks; /* as `ranks`; NULL between queries */
static status_query_id number;
static int64_t deadline;

/* An exiting process gives up its memory, and with that this link, before its files. */
static bool is_exiting(pid_t process)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/exe", process);
    return readlink(path, &(char){0}, 1) < 0 && errno == ENOENT;
}

static void start_sampling(const struct local_rank *rank, struct sampled_rank *sampled)
{
    if (!rank->channel.open) {
        bool is_early = rank->process > 0 && rank->phase == RANK_PHASE_UNINITIALIZED;
        sampled->state = is_early ? RANK_NOT_STARTED : RANK_ENDED;
        return;
    }
    enum status_reader_start start = status_reader_start(&sampled->reader, rank->program);
    sampled->is_readable = start == STATUS_READER_READY;
    sampled->state =
        start == STATUS_READER_NO_PAGE && !is_exiting(rank->program) ? RANK_STARTING : RANK_UNKNOWN;
}

/* A scheduler's signal may kill a rank before mpiexec, which gets it too, asks where it is. */
static bool has_just_died(const struct local_rank *rank, enum rank_state state)
{
    return number == STATUS_QUERY_FINAL && state == RANK_ENDED &&
           rank->phase == RANK_PHASE_ACTIVE && !job.options.fault_tolerant;
}

static void send_replies(void)
{
    struct sampled_rank *all = sampled_ranks;
    sampled_ranks = NULL;
    int64_t end = clock_now() + PASS_LIMIT;
    for (int i = 0; i < ranks.count; i++) {
        struct {
            status_query_id number;
            struct rank_snapshot sighting;
        } body = {number, {.where.state = all[i].state}};
        if (all[i].is_readable && clock_now() < end)
            status_reader_finish(&all[i].reader, &body.sighting);
        const struct local_rank *rank = &ranks.items[i];
        body.sighting.pid = rank->channel.open ? rank->program : rank->process;
        if (has_just_died(rank, body.sighting.where.state))
            body.sighting.where.state = RANK_UNKNOWN;
        route_send(LAUNCHER_MSG_STATUS_REPLY, rank->number, PARTY_FRONTEND, &body, sizeof body);
    }
    free(all);
}

static void sample(struct event_timer *timer)
{
    if (clock_now() >= deadline) {
        send_replies();
        return;
    }
    for (int i = 0; i < ranks.count && clock_now() < deadline; i++)
        if (sampled_ranks[i].is_readable)
            status_reader_sample(&sampled_ranks[i].reader);
    event_timer_start(&main_loop, timer, STATUS_SAMPLE_PERIOD);
}

void status_collector_start(int32_t query)
{
    static struct event_timer timer = {.expired = sample};
    event_timer_stop(&main_loop, &timer);
    free(sampled_ranks);
    sampled_ranks = xcalloc(ranks.count + 1, sizeof *sampled_ranks);
    number = query;
    int64_t end = clock_now() + PASS_LIMIT;
    for (int i = 0; i < ranks.count && clock_now() < end; i++)
        start_sampling(&ranks.items[i], &sampled_ranks[i]);
    deadline = clock_now() + (query == STATUS_QUERY_FINAL ? 0 : STATUS_SAMPLE_SPAN);
    sample(&timer);
}
