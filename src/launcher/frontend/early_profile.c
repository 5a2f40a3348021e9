#include "launcher/frontend/early_profile.h"

#include "diagnostics/profile/documents.h"
#include "diagnostics/profile/trace.h"
#include "launcher/agent/profile_records.h"
#include "launcher/common/job.h"
#include "launcher/common/report.h"

#include <stdlib.h>
#include <string.h>

/* What the trace needs of a rank. The profile takes each part as it comes. */
struct traced_rank {
    struct rank_summary summary; /* with the counts of what has arrived */
    struct byte_queue sites;     /* of pointers into the profile */
    struct byte_queue events;
};

static struct profile_request request;
static bool is_delivered;
static struct job_profile *profile;
static struct traced_rank **traced; /* by rank; NULL until its summary has come */

static void check_memory(int error)
{
    if (error)
        check_allocation(NULL);
}

static void add_summary(int rank, const struct rank_summary *summary)
{
    traced[rank] = xcalloc(1, sizeof **traced);
    traced[rank]->summary = *summary;
    traced[rank]->summary.site_count = traced[rank]->summary.event_count = 0;
    traced[rank]->summary.host[HOST_NAME_SIZE - 1] = '\0';
    job_profile_add_rank(profile, rank, summary);
    profile->missing_ranks--;
}

static void add_site(int rank, struct site_summary *summary)
{
    site_summary_terminate(summary);
    check_memory(job_profile_add_site(profile, rank, summary));
    struct profile_site *site = check_allocation(job_profile_find_site(profile, summary));
    byte_queue_append(&traced[rank]->sites, &site, sizeof(struct profile_site *));
    traced[rank]->summary.site_count++;
}

static bool add_events(struct traced_rank *rank, const struct profile_part *part)
{
    if (!is_below(part->event_count, COUNT_OF(part->events) + 1))
        return false;
    for (int i = 0; i < part->event_count; i++) {
        if (!timeline_event_is_valid(&part->events[i], &rank->summary))
            continue;
        byte_queue_append(&rank->events, &part->events[i], sizeof *part->events);
        rank->summary.event_count++;
    }
    return true;
}

static void create_profile(void)
{
    int size = job.options.size;
    check_memory(job_profile_create(size, 0, size, &profile));
    profile->host_count = job.hosts.count - job_first_host_with_ranks();
    profile->ended_early = true;
    profile->missing_ranks = size;
    traced = xcalloc(size, sizeof(struct traced_rank *));
}

bool early_profile_receive(const struct launcher_message *message)
{
    struct profile_part part;
    int rank = message->from;
    if (message->size > sizeof part)
        return false;
    memset(&part, 0, sizeof part);
    memcpy(&part, message->body, message->size);
    is_delivered |= part.kind == PART_DELIVERED && rank == 0;
    if (is_delivered)
        return true;
    if (!profile)
        create_profile();
    if (part.kind == PART_JOB && rank == 0)
        request = part.job;
    else if (part.kind == PART_SUMMARY && !traced[rank])
        add_summary(rank, &part.summary);
    else if (part.kind == PART_SITE && traced[rank])
        add_site(rank, &part.site);
    else if (part.kind == PART_FILE && traced[rank])
        check_memory(job_files_add(&profile->files, rank, &part.file));
    else
        return part.kind == PART_EVENTS && traced[rank] && add_events(traced[rank], &part);
    return true;
}

/* Time 0 on the rank's clock. The ranks are gone, so only the time of day relates two hosts. */
static int64_t origin_of(int rank, const struct rank_summary *first)
{
    const struct rank_summary *own = &traced[rank]->summary;
    return job.host_of[rank] == job.host_of[0] ? first->start
                                               : own->start - (own->wall_start - first->wall_start);
}

static int add_timelines(struct job_profile *unused, FILE *trace)
{
    (void)unused;
    const struct rank_summary first = traced[0]->summary;
    for (int rank = 0; trace && rank < job.options.size; rank++)
        if (traced[rank])
            trace_add_rank(trace, rank, &traced[rank]->summary,
                           (const struct timeline_event *)traced[rank]->events.memory,
                           (struct profile_site **)traced[rank]->sites.memory,
                           origin_of(rank, &first));
    return 0;
}

void early_profile_write(void)
{
    if (!profile || is_delivered)
        return;
    if (!traced[0]) {
        launcher_report("no profile or trace is written, as rank 0 has left no record");
        return;
    }
    request.program[sizeof request.program - 1] = '\0';
    request.page[PATH_MAX - 1] = request.trace[PATH_MAX - 1] = '\0';
    profile_documents_write(
        &(struct profile_writer){&request, job.options.id, add_timelines, launcher_report},
        profile);
}
