#include "diagnostics/profile/job_profile.h"

#include "base/error.h"

#include <assert.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

int job_profile_create(int rank_count, int first_rank, int end_rank, struct job_profile **profile)
{
    *profile = calloc(1, sizeof **profile + (end_rank - first_rank) * sizeof(struct profile_rank));
    if (!*profile)
        return fail_no_memory("the profile");
    (*profile)->rank_count = rank_count;
    (*profile)->first_rank = first_rank;
    (*profile)->end_rank = end_rank;
    return 0;
}

void job_profile_destroy(struct job_profile *profile)
{
    tdestroy(profile->sites, free);
    job_files_clear(&profile->files);
    free(profile);
}

static void add_sizes(struct job_profile *profile, const struct size_class *sizes)
{
    for (int class = 0; class < SIZE_CLASSES; class ++) {
        profile->sizes[class].messages += sizes[class].messages;
        profile->sizes[class].bytes += sizes[class].bytes;
    }
}

static void add_traffic(struct job_profile *profile, int rank, const struct traffic_totals *traffic)
{
    int own = rank / map_step(profile->rank_count);
    for (int other = 0; other < MAP_SIDE; other++) {
        profile->map[own][other] += traffic->sent[other];
        profile->map[other][own] += traffic->fetched[other];
        profile->targeted[other] += traffic->targeted[other];
    }
    add_sizes(profile, traffic->sizes);
    if (traffic->most_sent > profile->busiest_pair.bytes) {
        profile->busiest_pair.from = rank;
        profile->busiest_pair.to = (int)traffic->most_sent_to;
        profile->busiest_pair.bytes = traffic->most_sent;
    }
}

void job_profile_add_rank(struct job_profile *profile, int rank, const struct rank_summary *summary)
{
    assert(rank >= profile->first_rank && rank < profile->end_rank);
    struct profile_rank *times = &profile->ranks[rank - profile->first_rank];
    *times =
        (struct profile_rank){summary->computing, summary->waiting, summary->transfer, true, ""};
    memcpy(times->host, summary->host, sizeof times->host - 1);
    profile->computing += times->computing;
    profile->waiting += times->waiting;
    profile->transfer += times->transfer;
    profile->elapsed = MAX(profile->elapsed, rank_working(times) + times->waiting);
    profile->oversubscribed |= summary->oversubscribed != 0;
    profile->overlapped |= summary->overlapped != 0;
    profile->files.time = MAX(profile->files.time, summary->file_time);
    counters_add(&profile->counters, &summary->counters);
    add_traffic(profile, rank, &summary->traffic);
}

void job_profile_merge(struct job_profile *profile, const struct job_profile *part)
{
    profile->computing += part->computing;
    profile->waiting += part->waiting;
    profile->transfer += part->transfer;
    profile->elapsed = MAX(profile->elapsed, part->elapsed);
    profile->oversubscribed |= part->oversubscribed;
    profile->overlapped |= part->overlapped;
    for (int sender = 0; sender < MAP_SIDE; sender++)
        for (int receiver = 0; receiver < MAP_SIDE; receiver++)
            profile->map[sender][receiver] += part->map[sender][receiver];
    for (int target = 0; target < MAP_SIDE; target++)
        profile->targeted[target] += part->targeted[target];
    profile->files.time = MAX(profile->files.time, part->files.time);
    counters_add(&profile->counters, &part->counters);
    add_sizes(profile, part->sizes);
    if (part->busiest_pair.bytes > profile->busiest_pair.bytes)
        profile->busiest_pair = part->busiest_pair;
}

static int compare_sites(const void *first, const void *second)
{
    const struct profile_site *one = first, *other = second;
    if (one->address.offset != other->address.offset)
        return one->address.offset < other->address.offset ? -1 : 1;
    int order = strcmp(one->function, other->function);
    return order ? order : strcmp(one->object, other->object);
}

struct profile_site *job_profile_find_site(struct job_profile *profile,
                                           const struct site_summary *summary)
{
    size_t path_size = strlen(summary->object) + 1;
    struct profile_site *fresh = calloc(1, sizeof *fresh + path_size);
    if (!fresh)
        return NULL;
    memcpy(fresh->function, summary->function, sizeof fresh->function);
    memcpy(fresh->object, summary->object, path_size);
    fresh->address = (struct code_address){fresh->object, summary->offset};
    struct profile_site **found = tsearch(fresh, &profile->sites, compare_sites);
    if (!found || *found != fresh) {
        free(fresh);
        return found ? *found : NULL;
    }
    fresh->next = profile->site_list;
    profile->site_count++;
    return profile->site_list = fresh;
}

int job_profile_merge_site(struct job_profile *profile, const struct merged_site *part)
{
    struct profile_site *site = job_profile_find_site(profile, &part->summary);
    if (!site)
        return fail_no_memory("the profile");
    if (site->ranks == 0 || part->least.time < site->least.time)
        site->least = part->least;
    if (site->ranks == 0 || part->most.time > site->most.time)
        site->most = part->most;
    site->ranks += (int)part->ranks;
    call_cost_add(&site->cost, &part->summary.cost);
    if (part->summary.unfinished > 0 &&
        (site->unfinished == 0 || part->most.rank < site->unfinished_rank))
        site->unfinished_rank = part->most.rank; /* such sites come from one rank at a time */
    site->unfinished += part->summary.unfinished;
    return 0;
}

int job_profile_add_site(struct job_profile *profile, int rank, const struct site_summary *summary)
{
    struct site_extreme own = {rank, summary->cost.time};
    return job_profile_merge_site(profile, &(struct merged_site){*summary, 1, own, own});
}

static struct profile_site *merge_by_time(struct profile_site *one, struct profile_site *other)
{
    struct profile_site *first = NULL, **end = &first;
    while (one && other) {
        struct profile_site **costlier = one->cost.time >= other->cost.time ? &one : &other;
        *end = *costlier;
        end = &(*costlier)->next;
        *costlier = *end;
    }
    *end = one ? one : other;
    return first;
}

/* Takes that many from the front of the list. */
static struct profile_site *take_sorted(struct profile_site **list, int count)
{
    if (count > 1) {
        struct profile_site *half = take_sorted(list, count / 2);
        return merge_by_time(half, take_sorted(list, count - count / 2));
    }
    struct profile_site *site = *list;
    *list = site->next;
    site->next = NULL;
    return site;
}

void job_profile_sort(struct job_profile *profile)
{
    if (profile->site_count > 0)
        profile->site_list = take_sorted(&profile->site_list, profile->site_count);
    job_files_sort(&profile->files);
}

struct merged_site profile_site_export(const struct profile_site *site)
{
    struct merged_site merged = {
        {.cost = site->cost, .offset = site->address.offset}, site->ranks, site->least, site->most};
    memcpy(merged.summary.function, site->function, sizeof site->function);
    memcpy(merged.summary.object, site->object, strlen(site->object));
    return merged;
}

bool job_profile_next_gpu_figure(const struct job_profile *profile, size_t *position,
                                 struct gpu_figure *figure)
{
    while (*position < counter_count) {
        const struct counter *counter = &counter_table[(*position)++];
        *figure = (struct gpu_figure){counter->name, counter->meaning, 0,
                                      strstr(counter->name, "_bytes") != NULL};
        size_t offset = (const char *)counter->value - (const char *)&counters;
        memcpy(&figure->value, (const char *)&profile->counters + offset, sizeof figure->value);
        if (figure->value != 0 && strncmp(counter->name, "gpu_", strlen("gpu_")) == 0)
            return true;
    }
    return false;
}

double job_profile_share(const struct job_profile *profile, int64_t time)
{
    return (double)time / (double)MAX(profile->computing + profile->waiting + profile->transfer, 1);
}

const char *profile_site_place(struct profile_site *site)
{
    return *site->place ? site->place : source_describe(site->address, site->place);
}
