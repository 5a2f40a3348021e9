#include "tools/profile/bottlenecks.h"

#include "base/clock.h"
#include "tools/profile/text.h"

#include <string.h>

/* A loss of less than this share of the run is not worth a sentence. */
static const double NOTABLE = 0.1;
/* Nor is a rank slow that works less than this share of the run longer than others. */
static const double SLOW_MARGIN = 0.05;

enum { NAMED_RANKS = 4, LATENCY_BOUND_WAIT = 50 * MICROSECOND };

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
    for (int rank = 0; rank < profile->rank_count; rank++) {
        if (rank_working(&ranks[rank]) > rank_working(&ranks[bottlenecks.busiest]))
            bottlenecks.busiest = rank;
        if (rank_working(&ranks[rank]) < rank_working(&ranks[bottlenecks.idlest]))
            bottlenecks.idlest = rank;
    }
    int64_t common = MIN(ranks[bottlenecks.busiest].waiting * profile->rank_count, profile->waiting);
    bottlenecks.common_waiting = job_profile_share(profile, common);
    bottlenecks.imbalance = job_profile_share(profile, profile->waiting - common);
    int64_t excess = rank_working(&ranks[bottlenecks.busiest]) - bottlenecks.typical_work;
    if ((double)excess > SLOW_MARGIN * (double)profile->elapsed)
        bottlenecks.slow_work = bottlenecks.typical_work + excess / 2;
    bottlenecks.slow_count = count_working_over(profile, bottlenecks.slow_work);
    return bottlenecks;
}

/* "rank 3", "ranks 3 and 5", or "rank 3 and 20 more", where 3 is the busiest. */
static void name_slow_ranks(FILE *out, const struct job_profile *profile, const struct bottlenecks *bottlenecks)
{
    int count = bottlenecks->slow_count, named = 0;
    if (count > NAMED_RANKS) {
        fprintf(out, "rank %d and %d more", bottlenecks->busiest, count - 1);
        return;
    }
    fputs(count == 1 ? "rank " : "ranks ", out);
    for (int rank = 0; rank < profile->rank_count; rank++) {
        if (!rank_is_slow(bottlenecks, &profile->ranks[rank]))
            continue;
        named++;
        fprintf(out, "%s%d", named == 1 ? "" : named == count ? " and " : ", ", rank);
    }
}

static bool slow_ranks_fill_a_host(const struct job_profile *profile, const struct bottlenecks *bottlenecks)
{
    const char *host = profile->ranks[bottlenecks->busiest].host;
    for (const struct profile_rank *rank = profile->ranks; rank < profile->ranks + profile->rank_count;
         rank++)
        if (rank_is_slow(bottlenecks, rank) != (strcmp(rank->host, host) == 0))
            return false;
    return bottlenecks->slow_count > 1;
}

static void explain_imbalance(FILE *out, const struct job_profile *profile,
                              const struct bottlenecks *bottlenecks)
{
    int odd = bottlenecks->slow_count > 0 ? bottlenecks->busiest : bottlenecks->idlest;
    fprintf(out, "<p><b>Rank %d</b>", odd);
    if (profile->host_count > 1) {
        fputs(", on ", out);
        write_html(out, profile->ranks[odd].host);
        fputc(',', out);
    }
    fprintf(out, " works for %s%s, and the typical rank for %s. ",
            bottlenecks->slow_count > 0 ? "" : "only ",
            as_time(rank_working(&profile->ranks[odd])).text, as_time(bottlenecks->typical_work).text);
    if (slow_ranks_fill_a_host(profile, bottlenecks))
        fputs("All ranks of that host are slow, and no others, so look at the host first. ", out);
    fprintf(out, "Sharing the work evenly could shorten the run by up to %s.</p>\n",
            as_percent(bottlenecks->imbalance).text);
}

/* Whether most of the waiting is in calls that are over about as soon as a message can arrive. */
static bool waits_are_brief(const struct job_profile *profile)
{
    int64_t brief = 0, all = 0;
    for (int i = 0; i < profile->costliest_count; i++) {
        const struct profile_site *site = profile->costliest[i];
        bool polls = strstr(site->function, "Test") || strstr(site->function, "probe");
        all += site->cost.waiting;
        if (!polls && site->cost.waiting < site->cost.calls * LATENCY_BOUND_WAIT)
            brief += site->cost.waiting;
    }
    return brief > all / 2;
}

struct cause {
    const char *heading, *advice;
};

static struct cause cause_of_common_waiting(const struct job_profile *profile)
{
    if (profile->oversubscribed)
        return (struct cause){"The ranks wait for CPUs",
                              "Run fewer ranks on each host, or stop other programs there."};
    if (waits_are_brief(profile))
        return (struct cause){
            "The latency of many messages limits this job",
            "The waits are many and brief, so fewer and longer messages would help."};
    return (struct cause){"The ranks take turns waiting for each other",
                          "Either ranks need each other's results in turn, or a different one is "
                          "late each time; a trace (<code>--trace</code>) shows which."};
}

static void explain_transfer(FILE *out, const struct job_profile *profile)
{
    struct size_class all = {0};
    for (int class = 0; class < SIZE_CLASSES; class ++) {
        all.messages += profile->sizes[class].messages;
        all.bytes += profile->sizes[class].bytes;
    }
    fprintf(out, "<p>Transfer and other work inside MPI take %s of the time",
            as_percent(job_profile_share(profile, profile->transfer)).text);
    if (all.messages > 0)
        fprintf(out, ": the ranks send %s, at %s a message on average", as_bytes(all.bytes).text,
                as_bytes(all.bytes / all.messages).text);
    fputs(".</p>\n", out);
}

static void explain_costliest_site(FILE *out, const struct job_profile *profile)
{
    struct profile_site *site = profile->costliest[0];
    fputs("<p>The costliest call is <b>", out);
    write_html(out, site->function);
    fputs("</b> at <code>", out);
    write_html(out, profile_site_place(site));
    fprintf(out, "</code>, with %s of the time.</p>\n",
            as_percent(job_profile_share(profile, site->cost.time)).text);
}

static void write_heading(FILE *out, const struct job_profile *profile, const struct bottlenecks *bottlenecks)
{
    double transfer = job_profile_share(profile, profile->transfer);
    double worst = MAX(transfer, MAX(bottlenecks->imbalance, bottlenecks->common_waiting));
    fputs("<h1>", out);
    if (worst < NOTABLE) {
        fputs("Computing limits this job, not MPI", out);
    } else if (worst == transfer) {
        fputs("Moving data is this job's main cost in MPI", out);
    } else if (worst == bottlenecks->common_waiting) {
        fputs(cause_of_common_waiting(profile).heading, out);
    } else if (bottlenecks->slow_count > 0) {
        fputs("The others wait for ", out);
        name_slow_ranks(out, profile, bottlenecks);
    } else {
        fputs("Some ranks have too little to do", out);
    }
    fputs("</h1>\n", out);
}

void bottlenecks_write(FILE *out, const struct job_profile *profile, const struct bottlenecks *bottlenecks)
{
    write_heading(out, profile, bottlenecks);
    fprintf(out, "<p>The job spends %s of its time computing, %s waiting and %s in transfer.</p>\n",
            as_percent(job_profile_share(profile, profile->computing)).text,
            as_percent(job_profile_share(profile, profile->waiting)).text,
            as_percent(job_profile_share(profile, profile->transfer)).text);
    if (bottlenecks->slow_count > 0 || bottlenecks->imbalance >= NOTABLE)
        explain_imbalance(out, profile, bottlenecks);
    if (bottlenecks->common_waiting >= NOTABLE)
        fprintf(out, "<p>Even the busiest rank waits for %s of the run. %s</p>\n",
                as_percent(bottlenecks->common_waiting).text, cause_of_common_waiting(profile).advice);
    if (job_profile_share(profile, profile->transfer) >= NOTABLE)
        explain_transfer(out, profile);
    if (profile->costliest_count > 0)
        explain_costliest_site(out, profile);
    if (profile->oversubscribed)
        fputs("<p class=note>Ranks compete for CPUs, so these times include waiting for one.</p>\n",
              out);
    if (profile->overlapped)
        fputs("<p class=note>Calls overlap, from threads or callbacks. A rank counts as computing "
              "only while it is in none.</p>\n",
              out);
}
