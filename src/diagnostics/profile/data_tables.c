#include "diagnostics/profile/data_tables.h"

#include "diagnostics/profile/data_tables.html.h"
#include "diagnostics/profile/one_sided.h"
#include "diagnostics/profile/template.h"
#include "diagnostics/profile/text.h"

enum { MOST_FILE_ROWS = 10 };

static struct number_text bytes_if_any(int64_t bytes)
{
    return bytes > 0 ? as_bytes(bytes) : (struct number_text){""};
}

static void write_file_figures(FILE *out, const struct file_traffic *traffic, int64_t time)
{
    int64_t rate = file_rate(traffic, time);
    template_write(out, data_tables_html, "file_figures",
                   FIELD("written", bytes_if_any(traffic->bytes_written).text),
                   FIELD("read", bytes_if_any(traffic->bytes_read).text),
                   FIELD("accesses", as_count(traffic->reads + traffic->writes).text),
                   FIELD("small", as_count(traffic->small_accesses).text),
                   FIELD("time", as_time(time).text), FIELD("rate", bytes_if_any(rate).text),
                   FIELD("per_second", rate > 0 ? "/s" : ""), NULL);
}

static void write_files(FILE *out, const struct job_files *files)
{
    bool has_more = !*files->list[files->count - 1]->summary.name;
    int named = files->count - has_more;
    template_write(out, data_tables_html, "files_begin",
                   FIELD("small", as_bytes(SMALL_ACCESS).text), NULL);
    for (int i = 0; i < MIN(named, MOST_FILE_ROWS); i++) {
        const struct profile_file *file = files->list[i];
        template_write(out, data_tables_html, "file_name", FIELD("name", file->summary.name),
                       FIELD("ranks", as_count(file->ranks).text), NULL);
        write_file_figures(out, &file->summary.traffic, file->summary.time);
    }
    if (files->count > 1) {
        template_write(out, data_tables_html, "all_files_name",
                       FIELD("count", as_count(files->count).text),
                       FIELD("or_more", has_more ? " or more" : ""), NULL);
        write_file_figures(out, &files->total, files->time);
    }
    template_write(out, data_tables_html, "files_end", NULL);
}

static void write_one_sided_row(FILE *out, const struct job_profile *profile,
                                const struct one_sided_kind *kind)
{
    const struct call_cost *cost = &kind->cost;
    template_write(out, data_tables_html, "one_sided_row", FIELD("kind", kind->title),
                   FIELD("calls", as_count(cost->calls).text),
                   FIELD("bytes", bytes_if_any(cost->bytes).text),
                   FIELD("average", bytes_if_any(cost->bytes / cost->calls).text),
                   FIELD("share", as_percent(job_profile_share(profile, cost->time)).text),
                   FIELD("waiting", as_percent(job_profile_share(profile, cost->waiting)).text),
                   FIELD("per_call", as_time(cost->time / cost->calls).text), NULL);
}

static void write_busiest_target(FILE *out, const struct job_profile *profile,
                                 const struct one_sided_profile *sums)
{
    int step = map_step(profile->rank_count), first = sums->busiest_cell * step;
    int last = MIN(first + step, profile->rank_count) - 1;
    double share = (double)profile->targeted[sums->busiest_cell] / (double)sums->operations;
    template_write(out, data_tables_html, last > first ? "busiest_targets" : "busiest_target",
                   FIELD("first", as_integer(first).text), FIELD("last", as_integer(last).text),
                   FIELD("share", as_percent(share).text), NULL);
}

static void write_one_sided(FILE *out, const struct job_profile *profile)
{
    struct one_sided_profile sums = one_sided_of(profile);
    if (sums.calls == 0)
        return;
    template_write(out, data_tables_html, "one_sided_begin", NULL);
    for (int kind = 0; kind < ONE_SIDED_KINDS; kind++)
        if (sums.kinds[kind].cost.calls > 0)
            write_one_sided_row(out, profile, &sums.kinds[kind]);
    template_write(out, data_tables_html, "rows_end", NULL);
    if (sums.operations > 0)
        write_busiest_target(out, profile, &sums);
    template_write(out, data_tables_html, "section_end", NULL);
}

static void write_gpu_figures(FILE *out, const struct job_profile *profile)
{
    struct gpu_figure figure;
    size_t position = 0;
    if (!job_profile_next_gpu_figure(profile, &position, &figure))
        return;
    template_write(out, data_tables_html, "gpu_begin", NULL);
    do
        template_write(out, data_tables_html, "gpu_row", FIELD("meaning", figure.meaning),
                       FIELD("value", (figure.is_bytes ? as_bytes : as_count)(figure.value).text),
                       NULL);
    while (job_profile_next_gpu_figure(profile, &position, &figure));
    template_write(out, data_tables_html, "rows_end", NULL);
    template_write(out, data_tables_html, "section_end", NULL);
}

void data_tables_write(FILE *out, const struct job_profile *profile)
{
    if (profile->files.count > 0)
        write_files(out, &profile->files);
    write_one_sided(out, profile);
    write_gpu_figures(out, profile);
}
