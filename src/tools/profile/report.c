#include "tools/profile/report.h"

#include "base/error.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

int report_create(int rank_count, struct report **report)
{
    *report = calloc(1, sizeof **report + (size_t)rank_count * sizeof(struct report_rank));
    if (!*report)
        return fail_no_memory("the profile");
    (*report)->rank_count = rank_count;
    return 0;
}

void report_destroy(struct report *report)
{
    tdestroy(report->sites, free);
    free(report);
}

static void add_traffic(struct report *report, int rank, const struct traffic *traffic)
{
    int own = rank / map_step(report->rank_count);
    for (int other = 0; other < MAP_SIDE; other++) {
        report->map[own][other] += traffic->sent[other];
        report->map[other][own] += traffic->fetched[other];
    }
    for (int class = 0; class < SIZE_CLASSES; class ++) {
        report->sizes[class].messages += traffic->sizes[class].messages;
        report->sizes[class].bytes += traffic->sizes[class].bytes;
    }
    if (traffic->most_sent > report->busiest_pair.bytes) {
        report->busiest_pair.from = rank;
        report->busiest_pair.to = (int)traffic->most_sent_to;
        report->busiest_pair.bytes = traffic->most_sent;
    }
}

void report_add_rank(struct report *report, int rank, const struct rank_summary *summary)
{
    struct report_rank *times = &report->ranks[rank];
    *times = (struct report_rank){summary->computing, summary->waiting, summary->transfer, ""};
    memcpy(times->host, summary->host, sizeof times->host);
    report->computing += times->computing;
    report->waiting += times->waiting;
    report->transfer += times->transfer;
    report->elapsed = MAX(report->elapsed, rank_working(times) + times->waiting);
    report->oversubscribed |= summary->oversubscribed != 0;
    report->overlapped |= summary->overlapped != 0;
    add_traffic(report, rank, &summary->traffic);
}

static int compare_sites(const void *first, const void *second)
{
    const struct report_site *one = first, *other = second;
    if (one->address.offset != other->address.offset)
        return one->address.offset < other->address.offset ? -1 : 1;
    int order = strcmp(one->function, other->function);
    return order ? order : strcmp(one->object, other->object);
}

/* NULL when memory has run out. */
static struct report_site *find_site(struct report *report, const struct site_summary *summary)
{
    size_t path_size = strlen(summary->object) + 1;
    struct report_site *fresh = calloc(1, sizeof *fresh + path_size);
    if (!fresh)
        return NULL;
    memcpy(fresh->function, summary->function, sizeof fresh->function);
    memcpy(fresh->object, summary->object, path_size);
    fresh->address = (struct code_address){fresh->object, summary->offset};
    struct report_site **found = tsearch(fresh, &report->sites, compare_sites);
    if (!found || *found != fresh)
        free(fresh);
    return found ? *found : NULL;
}

static void rank_among_costliest(struct report *report, struct report_site *site)
{
    struct report_site **list = report->costliest;
    int position = 0;
    while (position < report->costliest_count && list[position] != site)
        position++;
    if (position == COSTLIEST_SITES) {
        if (site->cost.time <= list[--position]->cost.time)
            return;
    } else if (position == report->costliest_count) {
        report->costliest_count++;
    }
    for (; position > 0 && list[position - 1]->cost.time < site->cost.time; position--)
        list[position] = list[position - 1];
    list[position] = site;
}

int report_add_site(struct report *report, int rank, const struct site_summary *summary,
                    struct report_site **merged)
{
    struct report_site *site = *merged = find_site(report, summary);
    if (!site)
        return fail_no_memory("the profile");
    struct site_extreme own = {rank, summary->cost.time};
    if (site->ranks == 0 || own.time < site->least.time)
        site->least = own;
    if (site->ranks == 0 || own.time > site->most.time)
        site->most = own;
    site->ranks++;
    cost_add(&site->cost, &summary->cost);
    rank_among_costliest(report, site);
    return 0;
}

double report_share(const struct report *report, int64_t time)
{
    return (double)time / (double)MAX(report->computing + report->waiting + report->transfer, 1);
}

const char *site_place(struct report_site *site)
{
    return *site->place ? site->place : source_describe(site->address, site->place);
}
