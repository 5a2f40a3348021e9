#include "tools/profile/job_profile.h"

#include "base/error.h"

#include <assert.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

int job_profile_create(int rank_count, struct job_profile **profile)
{
    *profile = calloc(1, sizeof **profile + (size_t)rank_count * sizeof(struct profile_rank));
    if (!*profile)
        return fail_no_memory("the profile");
    (*profile)->rank_count = rank_count;
    return 0;
}

void job_profile_destroy(struct job_profile *profile)
{
    tdestroy(profile->sites, free);
    free(profile);
}

static void add_traffic(struct job_profile *profile, int rank, const struct traffic_totals *traffic)
{
    int own = rank / map_step(profile->rank_count);
    for (int other = 0; other < MAP_SIDE; other++) {
        profile->map[own][other] += traffic->sent[other];
        profile->map[other][own] += traffic->fetched[other];
    }
    for (int class = 0; class < SIZE_CLASSES; class ++) {
        profile->sizes[class].messages += traffic->sizes[class].messages;
        profile->sizes[class].bytes += traffic->sizes[class].bytes;
    }
    if (traffic->most_sent > profile->busiest_pair.bytes) {
        profile->busiest_pair.from = rank;
        profile->busiest_pair.to = (int)traffic->most_sent_to;
        profile->busiest_pair.bytes = traffic->most_sent;
    }
}

void job_profile_add_rank(struct job_profile *profile, int rank, const struct rank_summary *summary)
{
    assert(rank >= 0 && rank < profile->rank_count);
    struct profile_rank *times = &profile->ranks[rank];
    *times = (struct profile_rank){summary->computing, summary->waiting, summary->transfer, ""};
    memcpy(times->host, summary->host, sizeof times->host);
    profile->computing += times->computing;
    profile->waiting += times->waiting;
    profile->transfer += times->transfer;
    profile->elapsed = MAX(profile->elapsed, rank_working(times) + times->waiting);
    profile->oversubscribed |= summary->oversubscribed != 0;
    profile->overlapped |= summary->overlapped != 0;
    add_traffic(profile, rank, &summary->traffic);
}

static int compare_sites(const void *first, const void *second)
{
    const struct profile_site *one = first, *other = second;
    if (one->address.offset != other->address.offset)
        return one->address.offset < other->address.offset ? -1 : 1;
    int order = strcmp(one->function, other->function);
    return order ? order : strcmp(one->object, other->object);
}

/* NULL when memory has run out. */
static struct profile_site *find_site(struct job_profile *profile,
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
    if (!found || *found != fresh)
        free(fresh);
    return found ? *found : NULL;
}

static void rank_among_costliest(struct job_profile *profile, struct profile_site *site)
{
    struct profile_site **list = profile->costliest;
    int position = 0;
    while (position < profile->costliest_count && list[position] != site)
        position++;
    if (position == COSTLIEST_SITES) {
        if (site->cost.time <= list[--position]->cost.time)
            return;
    } else if (position == profile->costliest_count) {
        profile->costliest_count++;
    }
    for (; position > 0 && list[position - 1]->cost.time < site->cost.time; position--)
        list[position] = list[position - 1];
    list[position] = site;
}

int job_profile_add_site(struct job_profile *profile, int rank, const struct site_summary *summary,
                         struct profile_site **merged)
{
    struct profile_site *site = *merged = find_site(profile, summary);
    if (!site)
        return fail_no_memory("the profile");
    struct site_extreme own = {rank, summary->cost.time};
    if (site->ranks == 0 || own.time < site->least.time)
        site->least = own;
    if (site->ranks == 0 || own.time > site->most.time)
        site->most = own;
    site->ranks++;
    call_cost_add(&site->cost, &summary->cost);
    rank_among_costliest(profile, site);
    return 0;
}

double job_profile_share(const struct job_profile *profile, int64_t time)
{
    return (double)time / (double)MAX(profile->computing + profile->waiting + profile->transfer, 1);
}

const char *profile_site_place(struct profile_site *site)
{
    return *site->place ? site->place : source_describe(site->address, site->place);
}
