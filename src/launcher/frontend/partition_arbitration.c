#include "launcher/frontend/partition_arbitration.h"

#include "launcher/common/job.h"
#include "launcher/tree/route.h"

#include <assert.h>
#include <stdlib.h>

/* A rank that a peer cannot reach has most likely died, and its true cause is the one to report. */
enum { KILL_DELAY = SECOND, RETRY_DELAY = 100 * MILLISECOND };

struct unreachable_report {
    struct event_timer timer;
    int32_t reporter, suspect;
};

struct rank_record {
    bool ended, being_killed;
    int survivor; /* the rank that it could not talk to */
};

struct host_record {
    int other_host;    /* in the latest kill that concerns this host */
    int pending_kills; /* kills between the two whose rank has yet to exit */
    int last_cut_off;  /* the latest live host that it could not reach */
    int cut_off_count; /* how many such hosts there have been */
};

static struct rank_record *rank_records; /* by rank */
static struct host_record *host_records; /* by host */

static struct rank_record *record_of(int rank)
{
    if (!rank_records) {
        rank_records = xcalloc(job.options.size, sizeof *rank_records);
        host_records = xcalloc(job.hosts.count, sizeof *host_records);
    }
    return &rank_records[rank];
}

static bool is_gone(int rank)
{
    return record_of(rank)->ended || record_of(rank)->being_killed;
}

/* Whether a kill that concerns the host and a third one has yet to show whose network failed. */
static bool awaits_other_kill(int host, int other)
{
    return host_records[host].pending_kills > 0 && host_records[host].other_host != other;
}

static int cut_off_count_with(int host, int other)
{
    const struct host_record *record = &host_records[host];
    return record->cut_off_count + (record->cut_off_count == 0 || record->last_cut_off != other);
}

static void begin_kill(int host, int other)
{
    host_records[host].other_host = other;
    host_records[host].pending_kills++;
}

static void end_kill(int host, int other, bool both_alive)
{
    assert(host_records[host].pending_kills > 0);
    host_records[host].pending_kills--;
    if (!both_alive)
        return;
    host_records[host].cut_off_count = cut_off_count_with(host, other);
    host_records[host].last_cut_off = other;
}

static void kill_rank(int rank, int32_t survivor)
{
    assert(!rank_records[rank].ended && !rank_records[rank].being_killed);
    *record_of(rank) = (struct rank_record){.being_killed = true, .survivor = survivor};
    begin_kill(job.host_of[rank], job.host_of[survivor]);
    begin_kill(job.host_of[survivor], job.host_of[rank]);
    route_send(LAUNCHER_MSG_KILL_RANK, PARTY_FRONTEND, rank, &survivor, sizeof survivor);
}

/* False if that has to wait. */
static bool arbitrate(int reporter, int suspect)
{
    int reporter_host = job.host_of[reporter], suspect_host = job.host_of[suspect];
    if (is_gone(reporter) || is_gone(suspect))
        return true;
    if (awaits_other_kill(reporter_host, suspect_host) ||
        awaits_other_kill(suspect_host, reporter_host))
        return false;
    if (cut_off_count_with(reporter_host, suspect_host) >
        cut_off_count_with(suspect_host, reporter_host))
        kill_rank(reporter, suspect);
    else
        kill_rank(suspect, reporter);
    return true;
}

static void report_expired(struct event_timer *timer)
{
    struct unreachable_report *report = CONTAINER_OF(timer, struct unreachable_report, timer);
    if (arbitrate(report->reporter, report->suspect))
        free(report);
    else
        event_timer_start(&main_loop, timer, RETRY_DELAY);
}

void partition_add_report(int reporter, int suspect)
{
    if (is_gone(reporter) || is_gone(suspect))
        return;
    struct unreachable_report *report = xcalloc(1, sizeof *report);
    *report = (struct unreachable_report){
        .timer.expired = report_expired, .reporter = reporter, .suspect = suspect};
    event_timer_start(&main_loop, &report->timer, KILL_DELAY);
}

void partition_rank_exited(int rank, bool host_answers)
{
    struct rank_record *record = record_of(rank);
    record->ended = true;
    if (!record->being_killed)
        return;
    end_kill(job.host_of[rank], job.host_of[record->survivor], host_answers);
    end_kill(job.host_of[record->survivor], job.host_of[rank], host_answers);
}
