#include "tools/profile/gather.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/radix_tree.h"
#include "bootstrap/bootstrap.h"
#include "diagnostics/profile/record.h"
#include "diagnostics/profile/trace.h"
#include "p2p/p2p.h"
#include "tools/profile/timeline.h"

#include <stdlib.h>
#include <string.h>

/* The tags of communicators that are being made, which share the channel, are not negative. */
enum { TAG = INT32_MIN };
enum { CLOCK_READINGS = 5, TREE_RADIX = 4 };

/* In place of the capacity of some ranks' timelines, which is 0 without a trace. */
enum { CAPACITIES_DIFFER = -1 };

/* One rank's records. They are a copy, since the launcher may yet need own_record. */
struct passed_records {
    struct {
        int64_t clock_offset; /* how far its clock is ahead of the rank's that has the records */
        struct rank_summary summary;
    } head;
    struct site_summary sites[SITE_LIMIT];
    struct profile_site *merged[SITE_LIMIT];
    struct timeline_event events[]; /* as many as the timeline holds */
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

static struct radix_tree job_tree(void)
{
    return (struct radix_tree){this_job.size, TREE_RADIX};
}

static int subtree_end(int rank)
{
    return radix_tree_end(job_tree(), rank);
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

static int send_sites(int parent, const struct job_profile *profile)
{
    struct merged_site *sites = calloc(MAX(profile->site_count, 1), sizeof *sites), *next = sites;
    if (!sites)
        return fail_no_memory("the profile");
    for (const struct profile_site *site = profile->site_list; site; site = site->next)
        *next++ = profile_site_export(site);
    int error = send_to(parent, sites, profile->site_count * (int64_t)sizeof *sites);
    free(sites);
    return error;
}

static int send_files(int parent, const struct job_files *files)
{
    struct profile_file *copies = calloc(MAX(files->count, 1), sizeof *copies);
    if (!copies)
        return fail_no_memory("the profile");
    for (int i = 0; i < files->count; i++)
        copies[i] = *files->list[i];
    int error = send_to(parent, copies, files->count * (int64_t)sizeof *copies);
    free(copies);
    return error;
}

/* The profile's pointers travel too, and the parent ignores them. */
static int send_profile(int parent, const struct job_profile *profile)
{
    TRY(send_to(parent, profile, sizeof *profile));
    TRY(send_to(parent, profile->ranks,
                (profile->end_rank - profile->first_rank) * (int64_t)sizeof *profile->ranks));
    TRY(send_sites(parent, profile));
    return profile->files.count > 0 ? send_files(parent, &profile->files) : 0;
}

static int merge_sites(int child, int count, struct job_profile *profile)
{
    if (count < 0 || count > (int64_t)SITE_LIMIT * (subtree_end(child) - child))
        return refuse_records(child);
    struct merged_site *sites = calloc(MAX(count, 1), sizeof *sites);
    if (!sites)
        return fail_no_memory("the profile");
    int error = receive_from(child, sites, count * (int64_t)sizeof *sites);
    for (int i = 0; i < count && !error; i++) {
        site_summary_terminate(&sites[i].summary);
        error = job_profile_merge_site(profile, &sites[i]);
    }
    free(sites);
    return error;
}

static int merge_files(int child, int count, struct job_files *files)
{
    if (!is_below(count, JOB_FILE_LIMIT + 2))
        return refuse_records(child);
    struct profile_file *parts = calloc(count, sizeof *parts);
    if (!parts)
        return fail_no_memory("the profile");
    int error = receive_from(child, parts, count * (int64_t)sizeof *parts);
    for (int i = 0; i < count && !error; i++)
        error = job_files_merge(files, &parts[i]);
    free(parts);
    return error;
}

/* `part` is room for the child's sums. */
static int merge_child(int child, struct job_profile *part, struct job_profile *profile)
{
    struct profile_rank *ranks = profile->ranks + child - profile->first_rank;
    int64_t count = subtree_end(child) - child;
    TRY(receive_from(child, part, sizeof *part));
    TRY(receive_from(child, ranks, count * (int64_t)sizeof *ranks));
    for (int64_t i = 0; i < count; i++)
        ranks[i].host[HOST_NAME_SIZE - 1] = '\0';
    job_profile_merge(profile, part);
    TRY(merge_sites(child, part->site_count, profile));
    return part->files.count != 0 ? merge_files(child, part->files.count, &profile->files) : 0;
}

static int merge_subtree(struct passed_records *own, struct job_profile *profile)
{
    own->head.summary = own_record->summary;
    memcpy(own->sites, own_record->sites, own->head.summary.site_count * sizeof *own->sites);
    memcpy(own->events, timeline.events, own->head.summary.event_count * sizeof *own->events);
    profile->start = own->head.summary.start;
    job_profile_add_rank(profile, this_job.rank, &own->head.summary);
    for (int64_t i = 0; i < own->head.summary.site_count; i++)
        TRY(job_profile_add_site(profile, this_job.rank, &own->sites[i]));
    for (int64_t i = 0; i < own->head.summary.file_count; i++)
        TRY(job_files_add(&profile->files, this_job.rank, &own_record->files[i]));
    struct job_profile *part = malloc(sizeof *part);
    int error = part ? 0 : fail_no_memory("the profile");
    for (int child = this_job.rank + 1; child < profile->end_rank && !error;
         child = subtree_end(child))
        error = merge_child(child, part, profile);
    free(part);
    return error;
}

static int show_clock(int parent)
{
    for (int i = 0; i < CLOCK_READINGS; i++) {
        TRY(receive_from(parent, NULL, 0));
        TRY(send_to(parent, &(int64_t){clock_now()}, sizeof(int64_t)));
    }
    return 0;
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
    if (bootstrap_host_of(rank) == bootstrap_host_of(this_job.rank))
        *offset = 0;
    return 0;
}

static int receive_records(int rank, struct passed_records *records)
{
    struct rank_summary *summary = &records->head.summary;
    TRY(receive_from(rank, &records->head, sizeof records->head));
    if (!is_below(summary->site_count, SITE_LIMIT + 1) ||
        !is_below(summary->event_count, timeline.capacity + 1))
        return refuse_records(rank);
    TRY(receive_from(rank, records->sites, summary->site_count * (int64_t)sizeof *records->sites));
    TRY(receive_from(rank, records->events,
                     summary->event_count * (int64_t)sizeof(struct timeline_event)));
    summary->host[HOST_NAME_SIZE - 1] = '\0';
    for (int64_t i = 0; i < summary->site_count; i++)
        site_summary_terminate(&records->sites[i]);
    for (int64_t i = 0; i < summary->event_count; i++)
        if (!timeline_event_is_valid(&records->events[i], summary))
            return refuse_records(rank);
    return 0;
}

static int send_records(const struct passed_records *records)
{
    const struct rank_summary *summary = &records->head.summary;
    int parent = radix_tree_parent(job_tree(), this_job.rank);
    TRY(send_to(parent, &records->head, sizeof records->head));
    TRY(send_to(parent, records->sites, summary->site_count * (int64_t)sizeof *records->sites));
    return send_to(parent, records->events,
                   summary->event_count * (int64_t)sizeof(struct timeline_event));
}

/* Rank 0 writes a timeline to the trace, and any other rank sends it to its parent. */
static int pass_on(int rank, struct passed_records *records, struct job_profile *profile,
                   FILE *trace)
{
    if (this_job.rank > 0)
        return send_records(records);
    for (int64_t i = 0; i < records->head.summary.site_count; i++)
        if (!(records->merged[i] = job_profile_find_site(profile, &records->sites[i])))
            return fail_no_memory("the profile");
    /* Clocks on one host are the same, whatever was measured on the way. */
    int64_t offset =
        bootstrap_host_of(rank) == bootstrap_host_of(0) ? 0 : records->head.clock_offset;
    if (trace)
        trace_add_rank(trace, rank, &records->head.summary, records->events, records->merged,
                       profile->start + offset);
    return 0;
}

/* In the order of the ranks, and one at a time, so that no rank holds more than one other timeline.
 */
static int pass_on_timelines(struct passed_records *records, struct job_profile *profile,
                             FILE *trace)
{
    TRY(pass_on(this_job.rank, records, profile, trace));
    for (int child = this_job.rank + 1; child < profile->end_rank; child = subtree_end(child)) {
        int64_t offset = 0;
        TRY(measure_clock(child, &offset));
        for (int rank = child; rank < subtree_end(child); rank++) {
            TRY(receive_records(child, records));
            records->head.clock_offset += offset;
            TRY(pass_on(rank, records, profile, trace));
        }
    }
    return 0;
}

/* A rank has room for a timeline like its own, so all must know whether they are alike. */
static int find_common_capacity(int64_t *capacity)
{
    int rank = this_job.rank, end = subtree_end(rank);
    *capacity = timeline.capacity;
    for (int child = rank + 1; child < end; child = subtree_end(child)) {
        int64_t theirs;
        TRY(receive_from(child, &theirs, sizeof theirs));
        if (theirs != *capacity)
            *capacity = CAPACITIES_DIFFER;
    }
    if (rank > 0) {
        TRY(send_to(radix_tree_parent(job_tree(), rank), capacity, sizeof *capacity));
        TRY(receive_from(radix_tree_parent(job_tree(), rank), capacity, sizeof *capacity));
    }
    for (int child = rank + 1; child < end; child = subtree_end(child))
        TRY(send_to(child, capacity, sizeof *capacity));
    return 0;
}

static int gather_with(struct passed_records *records, struct job_profile *profile, FILE *trace)
{
    int64_t capacity;
    TRY(find_common_capacity(&capacity));
    TRY(merge_subtree(records, profile));
    if (this_job.rank > 0) {
        int parent = radix_tree_parent(job_tree(), this_job.rank);
        TRY(send_profile(parent, profile));
        if (capacity > 0)
            TRY(show_clock(parent));
    } else if (capacity == CAPACITIES_DIFFER) {
        log_line("the ranks have different settings for tracing, so no other rank is traced; give "
                 "all the same WEFT_TRACE and WEFT_TRACE_EVENTS");
        return pass_on(0, records, profile, trace);
    }
    return capacity > 0 ? pass_on_timelines(records, profile, trace) : 0;
}

static int gather(struct job_profile *profile, FILE *trace)
{
    struct passed_records *records =
        calloc(1, sizeof *records + timeline.capacity * sizeof *records->events);
    if (!records)
        return fail_no_memory("the profile");
    int error = gather_with(records, profile, trace);
    free(records);
    return error;
}

int profile_gather_receive(struct job_profile *profile, FILE *trace)
{
    assert(this_job.rank == 0);
    return gather(profile, trace);
}

int profile_gather_send(void)
{
    struct job_profile *profile;
    TRY(job_profile_create(this_job.size, this_job.rank, subtree_end(this_job.rank), &profile));
    int error = gather(profile, NULL);
    job_profile_destroy(profile);
    return error;
}
