#include "diagnostics/profile/page.h"

#include "diagnostics/profile/bottlenecks.h"
#include "diagnostics/profile/data_tables.h"
#include "diagnostics/profile/heat_map.h"
#include "diagnostics/profile/page.css.h"
#include "diagnostics/profile/page.html.h"
#include "diagnostics/profile/template.h"
#include "diagnostics/profile/text.h"

#include <time.h>

enum { MOST_RANK_ROWS = 32, MOST_SITE_ROWS = 15 };

/* In per cent. */
static struct number_text bar_width(int64_t part, int64_t whole)
{
    return as_decimal(100.0 * (double)part / (double)MAX(whole, 1), 2);
}

static void write_header(FILE *out, const struct job_profile *profile)
{
    char date[32] = "";
    struct tm now;
    if (localtime_r(&(time_t){time(NULL)}, &now))
        strftime(date, sizeof date, "%Y-%m-%d %H:%M", &now);
    template_write(out, page_html, "header", FIELD("program", profile->program),
                   FIELD("ranks", as_count(profile->rank_count).text),
                   FIELD("rank_noun", profile->rank_count == 1 ? "rank" : "ranks"),
                   FIELD("hosts", as_count(profile->host_count).text),
                   FIELD("host_noun", profile->host_count == 1 ? "host" : "hosts"),
                   FIELD("elapsed", as_time(profile->elapsed).text), FIELD("date", date), NULL);
}

/* Shows the busiest of the ranks, since an average would hide a slow one. */
static void write_rank_row(FILE *out, const struct job_profile *profile,
                           const struct bottlenecks *bottlenecks, int first, int end)
{
    int shown = first;
    for (int rank = first; rank < end; rank++)
        if (rank_working(&profile->ranks[rank]) > rank_working(&profile->ranks[shown]))
            shown = rank;
    const struct profile_rank *rank = &profile->ranks[shown];
    if (!rank->has_record)
        return;
    template_write(out, page_html, "rank_row",
                   FIELD("attributes", rank_is_slow(bottlenecks, rank) ? " class=slow" : ""),
                   FIELD("rank", as_integer(shown).text), FIELD("host", rank->host),
                   FIELD("computing_width", bar_width(rank->computing, profile->elapsed).text),
                   FIELD("transfer_width", bar_width(rank->transfer, profile->elapsed).text),
                   FIELD("waiting_width", bar_width(rank->waiting, profile->elapsed).text),
                   FIELD("computing", as_time(rank->computing).text),
                   FIELD("transfer", as_time(rank->transfer).text),
                   FIELD("waiting", as_time(rank->waiting).text), NULL);
}

/* Then the ranks fill their column, and the sizes go under the map. */
static bool has_many_rows(const struct job_profile *profile)
{
    return profile->rank_count > MOST_RANK_ROWS / 2;
}

static void write_ranks(FILE *out, const struct job_profile *profile,
                        const struct bottlenecks *bottlenecks)
{
    int count = profile->rank_count, step = (count + MOST_RANK_ROWS - 1) / MOST_RANK_ROWS;
    template_write(out, page_html, "ranks_begin",
                   FIELD("attributes", has_many_rows(profile) ? " class=many" : ""), NULL);
    for (int first = 0; first < count; first += step)
        write_rank_row(out, profile, bottlenecks, first, MIN(first + step, count));
    template_write(out, page_html, "rank_rows_end", NULL);
    if (step > 1)
        template_write(out, page_html, "ranks_share_rows", FIELD("step", as_integer(step).text),
                       NULL);
    template_write(out, page_html, "ranks_end", NULL);
}

static void write_size_row(FILE *out, int class, struct size_class own, struct size_class most)
{
    bool is_last = class == SIZE_CLASSES - 1;
    template_write(out, page_html, "size_row", FIELD("relation", is_last ? "over" : "up to"),
                   FIELD("limit", as_bytes((int64_t)1 << 2 * (class - is_last)).text),
                   FIELD("messages", as_count(own.messages).text),
                   FIELD("messages_width", bar_width(own.messages, most.messages).text),
                   FIELD("bytes", as_bytes(own.bytes).text),
                   FIELD("bytes_width", bar_width(own.bytes, most.bytes).text), NULL);
}

static void write_sizes(FILE *out, const struct job_profile *profile)
{
    struct size_class most = {0};
    for (int class = 0; class < SIZE_CLASSES; class ++) {
        most.messages = MAX(most.messages, profile->sizes[class].messages);
        most.bytes = MAX(most.bytes, profile->sizes[class].bytes);
    }
    template_write(out, page_html, "sizes_begin", NULL);
    if (most.messages == 0) {
        template_write(out, page_html, "sizes_empty", NULL);
        return;
    }
    template_write(out, page_html, "sizes_table", NULL);
    for (int class = 0; class < SIZE_CLASSES; class ++)
        if (profile->sizes[class].messages > 0)
            write_size_row(out, class, profile->sizes[class], most);
    template_write(out, page_html, "sizes_end", NULL);
}

static void write_site_row(FILE *out, const struct job_profile *profile, struct profile_site *site)
{
    const struct call_cost *cost = &site->cost;
    int64_t longest = profile->site_list->cost.time;
    template_write(out, page_html, "site_row", FIELD("function", site->function),
                   FIELD("place", profile_site_place(site)),
                   FIELD("share", as_percent(job_profile_share(profile, cost->time)).text),
                   FIELD("transfer_width", bar_width(cost->time - cost->waiting, longest).text),
                   FIELD("waiting_width", bar_width(cost->waiting, longest).text),
                   FIELD("calls", as_count(cost->calls).text),
                   FIELD("per_call", as_time(cost->time / MAX(cost->calls, 1)).text),
                   FIELD("bytes", cost->bytes > 0 ? as_bytes(cost->bytes).text : ""),
                   FIELD("least", as_time(site->least.time).text),
                   FIELD("least_rank", as_integer(site->least.rank).text),
                   FIELD("most", as_time(site->most.time).text),
                   FIELD("most_rank", as_integer(site->most.rank).text), NULL);
}

static void write_sites(FILE *out, const struct job_profile *profile)
{
    template_write(out, page_html, "sites_begin", NULL);
    struct profile_site *site = profile->site_list;
    for (int rows = 0; site && rows < MOST_SITE_ROWS; rows++, site = site->next)
        write_site_row(out, profile, site);
    template_write(out, page_html, "sites_end", NULL);
}

void profile_page_write(FILE *out, const struct job_profile *profile)
{
    struct bottlenecks bottlenecks = bottlenecks_of(profile);
    template_write(out, page_html, "head", NULL);
    fputs(page_css, out);
    write_header(out, profile);
    bottlenecks_write(out, profile, &bottlenecks);
    template_write(out, page_html, "left_column", NULL);
    write_ranks(out, profile, &bottlenecks);
    if (!has_many_rows(profile))
        write_sizes(out, profile);
    template_write(out, page_html, "right_column", NULL);
    heat_map_write(out, profile);
    template_write(out, page_html, "map_end", NULL);
    if (has_many_rows(profile))
        write_sizes(out, profile);
    write_sites(out, profile);
    data_tables_write(out, profile);
    template_write(out, page_html, "footer", FIELD("version", WEFT_VERSION), NULL);
}
