#include "tools/profile/page.h"

#include "tools/profile/bottlenecks.h"
#include "tools/profile/heat_map.h"
#include "tools/profile/text.h"

#include <time.h>

enum { MOST_RANK_ROWS = 32 };

static const char head[] =
    "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n"
    "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; "
    "style-src 'unsafe-inline'\">\n"
    "<meta name=viewport content='width=device-width,initial-scale=1'>\n"
    "<style>\n"
    "body{font:15px/1.45 Inter,system-ui,sans-serif;color:#1b2330;background:#f3f5f8;margin:0}\n"
    "main{max-width:1080px;margin:auto;padding:22px 20px;display:grid;gap:14px;"
    "grid-template-columns:minmax(0,3fr) minmax(0,2fr)}\n"
    "@media(max-width:760px){main{grid-template-columns:minmax(0,1fr)}}\n"
    "header,footer,.wide{grid-column:1/-1}\n"
    "header{padding:0 4px 6px;overflow-wrap:anywhere}\n"
    "section{background:#fff;border:1px solid #dfe4eb;border-radius:8px;padding:14px 18px;"
    "overflow-x:auto}\n"
    ".stack{display:grid;gap:14px;grid-template-columns:minmax(0,1fr)}\n"
    "h1{font-size:28px;line-height:1.2;margin:4px 0 10px}\n"
    "h2{font-size:15px;margin:0 0 8px}\n"
    "p{margin:3px 0}\n"
    "code{font:.9em ui-monospace,monospace;overflow-wrap:anywhere}\n"
    ".note,.key,th,footer{color:#5b6675;font-size:12.5px;font-weight:400}\n"
    ".scale{display:flex;margin:10px 0 6px;font-size:10.5px;color:#5b6675}\n"
    ".scale span{flex:1;border-top:9px solid;text-align:right;white-space:nowrap}\n"
    ".key i{display:inline-block;width:10px;height:10px;border-radius:2px;margin-right:4px}\n"
    "table{width:100%;border-collapse:collapse;font-size:13px;font-variant-numeric:tabular-nums}\n"
    "td,th{text-align:right;white-space:nowrap;padding:2px 0 2px 12px}\n"
    "td:first-child,th:first-child{padding-left:0}\n"
    ".text{text-align:left}\n"
    ".fill{width:100%}.half{width:50%}\n"
    ".many td{padding-top:0;padding-bottom:0;font-size:11.5px;line-height:15px}\n"
    ".slow{font-weight:700;color:#b3261e}\n"
    ".bar{display:flex;height:14px;min-width:24px}#sites .bar{min-width:90px}.many "
    ".bar{height:11px}\n"
    ".computing{background:#3d7fca}.waiting{background:#f0a33c}.transfer{background:#1f7a62}\n"
    ".amount{background:#7d8ca3}\n"
    "#sites td{border-top:1px solid #edf0f4;padding-top:4px;padding-bottom:4px}\n"
    "#sites .place{white-space:normal;min-width:130px}\n"
    "svg{display:block;width:100%;max-width:440px;margin:0 auto 8px}\n"
    "svg text{font-size:10px;fill:#5b6675;text-anchor:middle}svg .left{text-anchor:end}\n"
    ".ground{fill:#f3f5f8}.tip{fill:transparent;stroke:#fff;stroke-width:.04}\n"
    "</style>\n";

static void write_piece(FILE *out, const char *kind, int64_t part, int64_t whole)
{
    fprintf(out, "<i class=%s style='width:%.2f%%'></i>", kind,
            100.0 * (double)part / (double)MAX(whole, 1));
}

static void write_title(FILE *out, const struct job_profile *profile)
{
    char date[32] = "";
    struct tm now;
    if (localtime_r(&(time_t){time(NULL)}, &now))
        strftime(date, sizeof date, "%Y-%m-%d %H:%M", &now);
    fputs("<title>Profile of ", out);
    write_html(out, profile->program);
    fputs("</title>\n<main>\n<header>\n<p class=note>Profile of <b>", out);
    write_html(out, profile->program);
    fprintf(out, "</b> · %s rank%s on %s host%s · %s · %s</p>\n", as_count(profile->rank_count).text,
            profile->rank_count == 1 ? "" : "s", as_count(profile->host_count).text,
            profile->host_count == 1 ? "" : "s", as_time(profile->elapsed).text, date);
}

/* Shows the busiest of the ranks, since an average would hide a slow one. */
static void write_rank_row(FILE *out, const struct job_profile *profile, const struct bottlenecks *bottlenecks,
                           int first, int end)
{
    int shown = first;
    for (int rank = first; rank < end; rank++)
        if (rank_working(&profile->ranks[rank]) > rank_working(&profile->ranks[shown]))
            shown = rank;
    const struct profile_rank *rank = &profile->ranks[shown];
    fprintf(out, "<tr%s title='rank %d on ", rank_is_slow(bottlenecks, rank) ? " class=slow" : "",
            shown);
    write_html(out, rank->host);
    fprintf(out, "'><td>%d<td class=fill><div class=bar>", shown);
    write_piece(out, "computing", rank->computing, profile->elapsed);
    write_piece(out, "transfer", rank->transfer, profile->elapsed);
    write_piece(out, "waiting", rank->waiting, profile->elapsed);
    fprintf(out, "</div><td>%s<td>%s<td>%s\n", as_time(rank->computing).text,
            as_time(rank->transfer).text, as_time(rank->waiting).text);
}

/* Then the ranks fill their column, and the sizes go under the map. */
static bool has_many_rows(const struct job_profile *profile)
{
    return profile->rank_count > MOST_RANK_ROWS / 2;
}

static void write_ranks(FILE *out, const struct job_profile *profile, const struct bottlenecks *bottlenecks)
{
    int count = profile->rank_count, step = (count + MOST_RANK_ROWS - 1) / MOST_RANK_ROWS;
    fprintf(out,
            "<section id=ranks><h2>Time per rank</h2>\n<table%s><tr class=key><th>Rank<th>"
            "<th><i class=computing></i>Computing<th><i class=transfer></i>Transfer"
            "<th><i class=waiting></i>Waiting\n",
            has_many_rows(profile) ? " class=many" : "");
    for (int first = 0; first < count; first += step)
        write_rank_row(out, profile, bottlenecks, first, MIN(first + step, count));
    fputs("</table>\n", out);
    if (step > 1)
        fprintf(out, "<p class=note>Each row is the busiest of %d neighbouring ranks.</p>\n", step);
    fputs("</section>\n", out);
}

static void write_size_row(FILE *out, int class, struct size_class own, struct size_class most)
{
    bool is_last = class == SIZE_CLASSES - 1;
    fprintf(out, "<tr><td>%s %s<td>%s<td class=half><div class=bar>", is_last ? "over" : "up to",
            as_bytes((int64_t)1 << 2 * (class - is_last)).text, as_count(own.messages).text);
    write_piece(out, "amount", own.messages, most.messages);
    fprintf(out, "</div><td>%s<td class=half><div class=bar>", as_bytes(own.bytes).text);
    write_piece(out, "amount", own.bytes, most.bytes);
    fputs("</div>\n", out);
}

static void write_sizes(FILE *out, const struct job_profile *profile)
{
    struct size_class most = {0};
    for (int class = 0; class < SIZE_CLASSES; class ++) {
        most.messages = MAX(most.messages, profile->sizes[class].messages);
        most.bytes = MAX(most.bytes, profile->sizes[class].bytes);
    }
    fputs("<section id=sizes><h2>Message sizes</h2>\n", out);
    if (most.messages == 0) {
        fputs("<p class=note>The job sends no data.</p></section>\n", out);
        return;
    }
    fputs("<table><tr><th>Size<th>Messages<th><th>Data<th>\n", out);
    for (int class = 0; class < SIZE_CLASSES; class ++)
        if (profile->sizes[class].messages > 0)
            write_size_row(out, class, profile->sizes[class], most);
    fputs("</table></section>\n", out);
}

static void write_site_row(FILE *out, const struct job_profile *profile, struct profile_site *site)
{
    const struct call_cost *cost = &site->cost;
    int64_t longest = profile->costliest[0]->cost.time;
    fputs("<tr><td class=text><b>", out);
    write_html(out, site->function);
    fputs("</b><td class='text place'><code>", out);
    write_html(out, profile_site_place(site));
    fprintf(out, "</code><td>%s<td><div class=bar>",
            as_percent(job_profile_share(profile, cost->time)).text);
    write_piece(out, "transfer", cost->time - cost->waiting, longest);
    write_piece(out, "waiting", cost->waiting, longest);
    fprintf(out, "</div><td>%s<td>%s<td>%s", as_count(cost->calls).text,
            as_time(cost->time / MAX(cost->calls, 1)).text,
            cost->bytes > 0 ? as_bytes(cost->bytes).text : "");
    const struct site_extreme extremes[] = {site->least, site->most};
    for (size_t i = 0; i < COUNT_OF(extremes); i++)
        fprintf(out, "<td>%s <span class=note>rank %d</span>", as_time(extremes[i].time).text,
                extremes[i].rank);
    fputc('\n', out);
}

static void write_sites(FILE *out, const struct job_profile *profile)
{
    fputs("<section id=sites class=wide><h2>Costliest call sites</h2>\n<table><tr>"
          "<th class=text>Call<th class=text>Place<th>Time<th><th>Calls<th>Per call<th>Data"
          "<th>Least time<th>Most time\n",
          out);
    for (int i = 0; i < profile->costliest_count; i++)
        write_site_row(out, profile, profile->costliest[i]);
    fputs("</table></section>\n", out);
}

void profile_page_write(FILE *out, const struct job_profile *profile)
{
    struct bottlenecks bottlenecks = bottlenecks_of(profile);
    fputs(head, out);
    write_title(out, profile);
    bottlenecks_write(out, profile, &bottlenecks);
    fputs("</header>\n<div class=stack>\n", out);
    write_ranks(out, profile, &bottlenecks);
    if (!has_many_rows(profile))
        write_sizes(out, profile);
    fputs("</div>\n<div class=stack>\n<section id=map><h2>Who sends to whom</h2>\n", out);
    heat_map_write(out, profile);
    fputs("</section>\n", out);
    if (has_many_rows(profile))
        write_sizes(out, profile);
    fputs("</div>\n", out);
    write_sites(out, profile);
    fputs("<footer>Computing is time outside MPI. Waiting is time inside it with nothing to do. "
          "Transfer is the rest: moving data, reducing it, and files. In a collective, the rank "
          "with the least time tends to arrive last. Written by Weft " WEFT_VERSION ".</footer>\n"
          "</main>\n</html>\n",
          out);
}
