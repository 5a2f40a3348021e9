#include "tools/profile/gather.h"

#include "base/clock.h"
#include "base/error.h"
#include "bootstrap/bootstrap.h"
#include "p2p/p2p.h"
#include "tools/profile/timeline.h"
#include "tools/profile/trace.h"
#include "tools/profile/traffic.h"

#include <stdlib.h>
#include <unistd.h>

/* The tags of communicators that are being made, which share the channel, are not negative. */
enum { TAG = INT32_MIN };
enum { CLOCK_READINGS = 5 };

/* One rank's records. Its events are in the timeline. */
struct rank_records {
    struct rank_summary summary;
    struct site_summary sites[SITE_LIMIT];
    struct profile_site *merged[SITE_LIMIT];
};

/* The job's ranks. MPI_COMM_WORLD will not do, since a program of sessions has none. */
static struct comm *job_comm(void)
{
    static struct group group;
    static struct comm comm;
    struct context_id context = {.slot = CONTEXT_WORLD};
    group = (struct group){.size = this_job.size, .rank = this_job.rank, .stride = 1};
    comm = (struct comm){.object.references = 1,
                         .rank = group.rank,
                         .size = group.size,
                         .remote_size = group.size,
                         .context = context_find(context),
                         .common_context = context,
                         .remote_group = &group,
                         .group = &group};
    return &comm;
}

/* Synchronous, so that the sender may exit afterwards. */
static int send_to(int rank, const void *data, int64_t size)
{
    return p2p_send(data, size, datatype_predefined(WEFT_BYTE), rank, TAG, job_comm(),
                    CHANNEL_INTERNAL, SEND_SYNCHRONOUS);
}

static int refuse_records(int rank)
{
    return fail(WEFT_ERR_OTHER,
                "rank %d has other settings for profiling, or another version of "
                "Weft; give all ranks the same",
                rank);
}

static int receive_from(int rank, void *data, int64_t size)
{
    struct status status;
    TRY(p2p_receive(data, size, datatype_predefined(WEFT_BYTE), rank, TAG, job_comm(),
                    CHANNEL_INTERNAL, &status));
    return status.bytes == size ? 0 : refuse_records(rank);
}

static void summarize(struct rank_records *own)
{
    struct rank_summary *summary = &own->summary;
    call_timer_summarize(summary);
    traffic_summarize(&summary->traffic);
    summary->event_count = timeline.count;
    summary->resolution = timeline.resolution;
    gethostname(summary->host, sizeof summary->host - 1);
    for (int64_t number = 0; number < summary->site_count; number++)
        call_timer_summarize_site(number, &own->sites[number]);
}

static int send_records(const struct rank_records *own)
{
    const struct rank_summary *summary = &own->summary;
    TRY(send_to(0, summary, sizeof *summary));
    TRY(send_to(0, own->sites, summary->site_count * (int64_t)sizeof *own->sites));
    TRY(send_to(0, timeline.events, summary->event_count * (int64_t)sizeof(struct timeline_event)));
    for (int i = 0; i < CLOCK_READINGS; i++) {
        TRY(receive_from(0, NULL, 0));
        TRY(send_to(0, &(int64_t){clock_now()}, sizeof(int64_t)));
    }
    return 0;
}

int profile_gather_send(void)
{
    struct rank_records *own = calloc(1, sizeof *own);
    if (!own)
        return fail_no_memory("the profile");
    summarize(own);
    int error = send_records(own);
    free(own);
    return error;
}

/* How far the rank's clock is ahead of ours, by the quickest of a few round trips. */
static int measure_clock(int rank, int64_t *offset)
{
    int64_t quickest = INT64_MAX;
    for (int i = 0; i < CLOCK_READINGS; i++) {
        int64_t before = clock_now(), theirs;
        TRY(send_to(rank, NULL, 0));
        TRY(receive_from(rank, &theirs, sizeof theirs));
        int64_t trip = clock_now() - before;
        if (trip < quickest) {
            quickest = trip;
            *offset = theirs - (before + trip / 2);
        }
    }
    if (bootstrap_host_of(rank) == bootstrap_host_of(0))
        *offset = 0;
    return 0;
}

static bool is_within(int64_t value, int64_t end)
{
    return value >= 0 && value < end;
}

/* The rank's events take the place of those in our timeline, which have been written. */
static int receive_records(int rank, struct rank_records *records)
{
    struct rank_summary *summary = &records->summary;
    TRY(receive_from(rank, summary, sizeof *summary));
    if (!is_within(summary->site_count, SITE_LIMIT + 1) ||
        !is_within(summary->event_count, timeline.capacity + 1))
        return refuse_records(rank);
    TRY(receive_from(rank, records->sites, summary->site_count * (int64_t)sizeof *records->sites));
    TRY(receive_from(rank, timeline.events,
                     summary->event_count * (int64_t)sizeof(struct timeline_event)));
    summary->host[HOST_NAME_SIZE - 1] = '\0';
    for (int64_t i = 0; i < summary->site_count; i++) {
        records->sites[i].object[OBJECT_PATH_SIZE - 1] = '\0';
        records->sites[i].function[FUNCTION_NAME_SIZE - 1] = '\0';
    }
    for (int64_t i = 0; i < summary->event_count; i++)
        if (!is_within(timeline.events[i].site, summary->site_count) ||
            !is_within(timeline.events[i].track, TRACKS))
            return refuse_records(rank);
    return 0;
}

static int gather_one(int rank, struct rank_records *records, struct job_profile *profile,
                      FILE *trace)
{
    int64_t offset = 0;
    if (rank == 0) {
        summarize(records);
        profile->start = records->summary.start;
    } else {
        TRY(receive_records(rank, records));
        TRY(measure_clock(rank, &offset));
    }
    job_profile_add_rank(profile, rank, &records->summary);
    for (int64_t i = 0; i < records->summary.site_count; i++)
        TRY(job_profile_add_site(profile, rank, &records->sites[i], &records->merged[i]));
    if (trace)
        trace_add_rank(trace, rank, &records->summary, timeline.events, records->merged,
                       profile->start + offset);
    return 0;
}

int profile_gather_receive(struct job_profile *profile, FILE *trace)
{
    struct rank_records *records = calloc(1, sizeof *records);
    if (!records)
        return fail_no_memory("the profile");
    int error = 0;
    for (int rank = 0; rank < this_job.size && !error; rank++)
        error = gather_one(rank, records, profile, trace);
    free(records);
    return error;
}
