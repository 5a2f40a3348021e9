#include "diagnostics/profile/bottlenecks.h"

#include "base/clock.h"
#include "diagnostics/profile/bottlenecks.html.h"
#include "diagnostics/profile/template.h"
#include "diagnostics/profile/text.h"

#include <string.h>

/* A loss of less than this share of the run is not worth a sentence. */
static const double NOTABLE = 0.1;
/* Nor are so few accesses to files. */
enum { FEW_ACCESSES = 100 };
/* Nor is a rank slow that works less than this share of the run longer than others. */
static const double SLOW_MARGIN = 0.05;

enum {
    NAMED_SITES = 5,
    NAMED_RANKS = 4,
    RANK_LIST_SIZE = 80,
    LATENCY_BOUND_WAIT = 50 * MICROSECOND
};

static int count_working_over(const struct job_profile *profile, int64_t time)
{
    int count = 0;
    for (int rank = 0; rank < profile->rank_count; rank++)
        count += rank_working(&profile->ranks[rank]) > time;
    return count;
}

/* The lower one, so that of two ranks the slow one is not typical. */
static int64_t median_work(const struct job_profile *profile)
{
    int64_t low = 0, high = profile->elapsed;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (count_working_over(profile, middle) > profile->rank_count / 2)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct bottlenecks bottlenecks_of(const struct job_profile *profile)
{
    const struct profile_rank *ranks = profile->ranks;
    struct bottlenecks bottlenecks = {.typical_work = median_work(profile), .slow_work = INT64_MAX};
    if (profile->missing_ranks > 0) /* any of which may have been the slow one */
        return bottlenecks;
    for (int rank = 0; rank < profile->rank_count; rank++) {
        if (rank_working(&ranks[rank]) > rank_working(&ranks[bottlenecks.busiest]))
            bottlenecks.busiest = rank;
        if (rank_working(&ranks[rank]) < rank_working(&ranks[bottlenecks.idlest]))
            bottlenecks.idlest = rank;
    }
    int64_t common =
        MIN(ranks[bottlenecks.busiest].waiting * profile->rank_count, profile->waiting);
    bottlenecks.common_waiting = job_profile_share(profile, common);
    bottlenecks.imbalance = job_profile_share(profile, profile->waiting - common);
    int64_t excess = rank_working(&ranks[bottlenecks.busiest]) - bottlenecks.typical_work;
    if ((double)excess > SLOW_MARGIN * (double)profile->elapsed)
        bottlenecks.slow_work = bottlenecks.typical_work + excess / 2;
    bottlenecks.slow_count = count_working_over(profile, bottlenecks.slow_work);
    return bottlenecks;
}

/* "rank 3", "ranks 3 and 5", or "rank 3 and 20 more", where 3 is the busiest. */
static const char *name_slow_ranks(const struct job_profile *profile,
                                   const struct bottlenecks *bottlenecks, char text[RANK_LIST_SIZE])
{
    int count = bottlenecks->slow_count, named = 0;
    if (count > NAMED_RANKS) {
        snprintf(text, RANK_LIST_SIZE, "rank %d and %d more", bottlenecks->busiest, count - 1);
        return text;
    }
    int length = snprintf(text, RANK_LIST_SIZE, "%s", count == 1 ? "rank " : "ranks ");
    for (int rank = 0; rank < profile->rank_count; rank++) {
        if (!rank_is_slow(bottlenecks, &profile->ranks[rank]))
            continue;
        named++;
        length += snprintf(text + length, RANK_LIST_SIZE - length, "%s%d",
                           named == 1       ? ""
                           : named == count ? " and "
                                            : ", ",
                           rank);
    }
    return text;
}

static bool slow_ranks_fill_a_host(const struct job_profile *profile,
                                   const struct bottlenecks *bottlenecks)
{
    const char *host = profile->ranks[bottlenecks->busiest].host;
    for (const struct profile_rank *rank = profile->ranks;
         rank < profile->ranks + profile->rank_count; rank++)
        if (rank_is_slow(bottlenecks, rank) != (strcmp(rank->host, host) == 0))
            return false;
    return bottlenecks->slow_count > 1;
}

static void explain_imbalance(FILE *out, const struct job_profile *profile,
                              const struct bottlenecks *bottlenecks)
{
    int odd = bottlenecks->slow_count > 0 ? bottlenecks->busiest : bottlenecks->idlest;
    template_write(out, bottlenecks_html, "imbalance_rank", FIELD("rank", as_integer(odd).text),
                   NULL);
    if (profile->host_count > 1)
        template_write(out, bottlenecks_html, "imbalance_host",
                       FIELD("host", profile->ranks[odd].host), NULL);
    template_write(out, bottlenecks_html, "imbalance_work",
                   FIELD("only", bottlenecks->slow_count > 0 ? "" : "only "),
                   FIELD("work", as_time(rank_working(&profile->ranks[odd])).text),
                   FIELD("typical", as_time(bottlenecks->typical_work).text), NULL);
    if (slow_ranks_fill_a_host(profile, bottlenecks))
        template_write(out, bottlenecks_html, "imbalance_slow_host", NULL);
    template_write(out, bottlenecks_html, "imbalance_gain",
                   FIELD("share", as_percent(bottlenecks->imbalance).text), NULL);
}

/* Whether most of the waiting is in calls that are over about as soon as a message can arrive. */
static bool waits_are_brief(const struct job_profile *profile)
{
    int64_t brief = 0, all = 0;
    for (const struct profile_site *site = profile->site_list; site; site = site->next) {
        bool polls = strstr(site->function, "Test") || strstr(site->function, "probe");
        all += site->cost.waiting;
        if (!polls && site->cost.waiting < site->cost.calls * LATENCY_BOUND_WAIT)
            brief += site->cost.waiting;
    }
    return brief > all / 2;
}

/* Names two parts of bottlenecks.html. */
struct waiting_cause {
    const char *heading, *advice;
};

static struct waiting_cause cause_of_common_waiting(const struct job_profile *profile)
{
    if (profile->oversubscribed)
        return (struct waiting_cause){"heading_oversubscribed", "advice_oversubscribed"};
    if (waits_are_brief(profile))
        return (struct waiting_cause){"heading_latency", "advice_latency"};
    return (struct waiting_cause){"heading_turns", "advice_turns"};
}

static void explain_transfer(FILE *out, const struct job_profile *profile)
{
    struct size_class all = {0};
    for (int class = 0; class < SIZE_CLASSES; class ++) {
        all.messages += profile->sizes[class].messages;
        all.bytes += profile->sizes[class].bytes;
    }
    template_write(out, bottlenecks_html, "transfer_begin",
                   FIELD("share", as_percent(job_profile_share(profile, profile->transfer)).text),
                   NULL);
    if (all.messages > 0)
        template_write(out, bottlenecks_html, "transfer_amount",
                       FIELD("bytes", as_bytes(all.bytes).text),
                       FIELD("average", as_bytes(all.bytes / all.messages).text), NULL);
    template_write(out, bottlenecks_html, "transfer_end", NULL);
}

/* The part of the transfer time that is spent in calls on files. */
static int64_t transfer_in_files(const struct job_profile *profile)
{
    int64_t time = 0;
    for (const struct profile_site *site = profile->site_list; site; site = site->next)
        if (strncmp(site->function, "MPI_File_", strlen("MPI_File_")) == 0)
            time += site->cost.time - site->cost.waiting;
    return time;
}

static void explain_files(FILE *out, const struct job_profile *profile)
{
    const struct file_traffic *total = &profile->files.total;
    int64_t accesses = total->reads + total->writes;
    if (accesses == 0 || (double)profile->files.time < NOTABLE * (double)profile->elapsed)
        return;
    template_write(out, bottlenecks_html, "files",
                   FIELD("written", as_bytes(total->bytes_written).text),
                   FIELD("read", as_bytes(total->bytes_read).text),
                   FIELD("time", as_time(profile->files.time).text),
                   FIELD("rate", as_bytes(file_rate(total, profile->files.time)).text), NULL);
    if (total->small_accesses > MAX(accesses / 2, FEW_ACCESSES))
        template_write(
            out, bottlenecks_html, "small_accesses",
            FIELD("share", as_percent((double)total->small_accesses / (double)accesses).text),
            FIELD("count", as_count(accesses).text), FIELD("small", as_bytes(SMALL_ACCESS).text),
            NULL);
    template_write(out, bottlenecks_html, "paragraph_end", NULL);
}

static void explain_early_end(FILE *out, const struct job_profile *profile)
{
    template_write(out, bottlenecks_html, "early_begin", NULL);
    int named = 0;
    for (struct profile_site *site = profile->site_list; site; site = site->next) {
        if (site->unfinished == 0 || named++ >= NAMED_SITES)
            continue;
        template_write(out, bottlenecks_html, site->unfinished > 1 ? "early_calls" : "early_call",
                       FIELD("rank", as_integer(site->unfinished_rank).text),
                       FIELD("more", as_count(site->unfinished - 1).text),
                       FIELD("function", site->function), FIELD("place", profile_site_place(site)),
                       NULL);
    }
    if (named > NAMED_SITES)
        template_write(out, bottlenecks_html, "early_elsewhere", NULL);
    if (profile->missing_ranks > 0)
        template_write(out, bottlenecks_html, "early_missing",
                       FIELD("missing", as_count(profile->missing_ranks).text),
                       FIELD("ranks", as_count(profile->rank_count).text), NULL);
    template_write(out, bottlenecks_html, "paragraph_end", NULL);
}

static void explain_costliest_site(FILE *out, const struct job_profile *profile)
{
    struct profile_site *site = profile->site_list;
    template_write(out, bottlenecks_html, "costliest_site", FIELD("function", site->function),
                   FIELD("place", profile_site_place(site)),
                   FIELD("share", as_percent(job_profile_share(profile, site->cost.time)).text),
                   NULL);
}

static void write_heading(FILE *out, const struct job_profile *profile,
                          const struct bottlenecks *bottlenecks)
{
    double transfer = job_profile_share(profile, profile->transfer);
    double worst = MAX(transfer, MAX(bottlenecks->imbalance, bottlenecks->common_waiting));
    char ranks[RANK_LIST_SIZE];
    if (profile->missing_ranks > 0)
        template_write(out, bottlenecks_html, "heading_incomplete", NULL);
    else if (worst < NOTABLE)
        template_write(out, bottlenecks_html, "heading_computing", NULL);
    else if (worst == transfer)
        template_write(out, bottlenecks_html,
                       transfer_in_files(profile) > profile->transfer / 2 ? "heading_files"
                                                                          : "heading_transfer",
                       NULL);
    else if (worst == bottlenecks->common_waiting)
        template_write(out, bottlenecks_html, cause_of_common_waiting(profile).heading, NULL);
    else if (bottlenecks->slow_count > 0)
        template_write(out, bottlenecks_html, "heading_slow_ranks",
                       FIELD("ranks", name_slow_ranks(profile, bottlenecks, ranks)), NULL);
    else
        template_write(out, bottlenecks_html, "heading_idle_ranks", NULL);
}

void bottlenecks_write(FILE *out, const struct job_profile *profile,
                       const struct bottlenecks *bottlenecks)
{
    if (profile->ended_early)
        explain_early_end(out, profile);
    write_heading(out, profile, bottlenecks);
    template_write(
        out, bottlenecks_html, "shares",
        FIELD("computing", as_percent(job_profile_share(profile, profile->computing)).text),
        FIELD("waiting", as_percent(job_profile_share(profile, profile->waiting)).text),
        FIELD("transfer", as_percent(job_profile_share(profile, profile->transfer)).text), NULL);
    if (bottlenecks->slow_count > 0 || bottlenecks->imbalance >= NOTABLE)
        explain_imbalance(out, profile, bottlenecks);
    if (bottlenecks->common_waiting >= NOTABLE) {
        template_write(out, bottlenecks_html, "common_waiting",
                       FIELD("share", as_percent(bottlenecks->common_waiting).text), NULL);
        template_write(out, bottlenecks_html, cause_of_common_waiting(profile).advice, NULL);
    }
    if (job_profile_share(profile, profile->transfer) >= NOTABLE)
        explain_transfer(out, profile);
    explain_files(out, profile);
    if (profile->site_list)
        explain_costliest_site(out, profile);
    if (profile->oversubscribed)
        template_write(out, bottlenecks_html, "note_oversubscribed", NULL);
    if (profile->overlapped)
        template_write(out, bottlenecks_html, "note_overlapped", NULL);
}
