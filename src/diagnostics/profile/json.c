#include "diagnostics/profile/json.h"

#include "diagnostics/profile/bottlenecks.h"
#include "diagnostics/profile/one_sided.h"
#include "diagnostics/profile/text.h"

/* It changes only when a member goes or changes its meaning. */
enum { FORMAT = 1 };

struct json_writer {
    FILE *out;
    bool needs_comma;
    int depth;
};

/* The key is NULL in an array. The members of the first two levels get a line each. */
static void begin_value(struct json_writer *json, const char *key)
{
    fputs(json->needs_comma ? "," : "", json->out);
    if (json->depth == 1 || json->depth == 2)
        fprintf(json->out, "\n%*s", json->depth, "");
    if (key)
        fprintf(json->out, "\"%s\":", key);
    json->needs_comma = true;
}

static void open_with(struct json_writer *json, const char *key, char bracket)
{
    begin_value(json, key);
    fputc(bracket, json->out);
    json->needs_comma = false;
    json->depth++;
}

static void close_with(struct json_writer *json, char bracket)
{
    fputc(bracket, json->out);
    json->needs_comma = true;
    json->depth--;
}

static void put_literal(struct json_writer *json, const char *key, const char *literal)
{
    begin_value(json, key);
    fputs(literal, json->out);
}

static void put_integer(struct json_writer *json, const char *key, int64_t value)
{
    put_literal(json, key, as_integer(value).text);
}

static void put_flag(struct json_writer *json, const char *key, bool value)
{
    put_literal(json, key, value ? "true" : "false");
}

static void put_text(struct json_writer *json, const char *key, const char *text)
{
    put_literal(json, key, "\"");
    write_json(json->out, text);
    fputc('"', json->out);
}

static void put_integers(struct json_writer *json, const char *key, const int64_t *values,
                         int count)
{
    open_with(json, key, '[');
    for (int i = 0; i < count; i++)
        put_integer(json, NULL, values[i]);
    close_with(json, ']');
}

static void put_cost(struct json_writer *json, const struct call_cost *cost)
{
    put_integer(json, "calls", cost->calls);
    put_integer(json, "time_ns", cost->time);
    put_integer(json, "waiting_ns", cost->waiting);
    put_integer(json, "bytes", cost->bytes);
}

static void put_times(struct json_writer *json, int64_t computing, int64_t waiting,
                      int64_t transfer)
{
    put_integer(json, "computing_ns", computing);
    put_integer(json, "waiting_ns", waiting);
    put_integer(json, "transfer_ns", transfer);
}

static void put_job(struct json_writer *json, const struct job_profile *profile)
{
    put_integer(json, "format", FORMAT);
    put_text(json, "weft", WEFT_VERSION);
    put_text(json, "program", profile->program);
    put_flag(json, "finished", !profile->ended_early);
    put_integer(json, "rank_count", profile->rank_count);
    put_integer(json, "host_count", profile->host_count);
    put_integer(json, "elapsed_ns", profile->elapsed);
    put_times(json, profile->computing, profile->waiting, profile->transfer);
    put_flag(json, "oversubscribed", profile->oversubscribed);
    put_flag(json, "overlapped", profile->overlapped);
}

static void put_ranks(struct json_writer *json, const struct job_profile *profile)
{
    struct bottlenecks bottlenecks = bottlenecks_of(profile);
    put_literal(json, "imbalance", as_decimal(bottlenecks.imbalance, 4).text);
    put_literal(json, "common_waiting", as_decimal(bottlenecks.common_waiting, 4).text);
    open_with(json, "ranks", '[');
    for (int number = 0; number < profile->rank_count; number++) {
        const struct profile_rank *rank = &profile->ranks[number];
        if (!rank->has_record)
            continue;
        open_with(json, NULL, '{');
        put_integer(json, "rank", number);
        put_text(json, "host", rank->host);
        put_times(json, rank->computing, rank->waiting, rank->transfer);
        put_flag(json, "slow", rank_is_slow(&bottlenecks, rank));
        close_with(json, '}');
    }
    close_with(json, ']');
}

static void put_sites(struct json_writer *json, const struct job_profile *profile)
{
    open_with(json, "sites", '[');
    for (struct profile_site *site = profile->site_list; site; site = site->next) {
        open_with(json, NULL, '{');
        put_text(json, "call", site->function);
        put_text(json, "place", profile_site_place(site));
        put_cost(json, &site->cost);
        put_integer(json, "ranks", site->ranks);
        put_integer(json, "least_ns", site->least.time);
        put_integer(json, "least_rank", site->least.rank);
        put_integer(json, "most_ns", site->most.time);
        put_integer(json, "most_rank", site->most.rank);
        put_integer(json, "unfinished", site->unfinished);
        close_with(json, '}');
    }
    close_with(json, ']');
}

static void put_sizes(struct json_writer *json, const struct job_profile *profile)
{
    open_with(json, "message_sizes", '[');
    for (int class = 0; class < SIZE_CLASSES; class ++) {
        if (profile->sizes[class].messages == 0)
            continue;
        open_with(json, NULL, '{');
        put_literal(json, "up_to",
                    class == SIZE_CLASSES - 1 ? "null" : as_integer(INT64_C(1) << 2 * class).text);
        put_integer(json, "messages", profile->sizes[class].messages);
        put_integer(json, "bytes", profile->sizes[class].bytes);
        close_with(json, '}');
    }
    close_with(json, ']');
}

static void put_traffic(struct json_writer *json, const struct job_profile *profile)
{
    int cells = map_cells(profile->rank_count);
    put_integer(json, "ranks_per_cell", map_step(profile->rank_count));
    open_with(json, "traffic", '[');
    for (int from = 0; from < cells; from++)
        put_integers(json, NULL, profile->map[from], cells);
    close_with(json, ']');
    if (profile->busiest_pair.bytes == 0) {
        put_literal(json, "busiest_pair", "null");
        return;
    }
    open_with(json, "busiest_pair", '{');
    put_integer(json, "from", profile->busiest_pair.from);
    put_integer(json, "to", profile->busiest_pair.to);
    put_integer(json, "bytes", profile->busiest_pair.bytes);
    close_with(json, '}');
}

static void put_one_sided(struct json_writer *json, const struct job_profile *profile)
{
    struct one_sided_profile sums = one_sided_of(profile);
    open_with(json, "one_sided", '{');
    for (int kind = 0; kind < ONE_SIDED_KINDS; kind++) {
        open_with(json, sums.kinds[kind].key, '{');
        put_cost(json, &sums.kinds[kind].cost);
        close_with(json, '}');
    }
    put_integers(json, "operations_by_target", profile->targeted, map_cells(profile->rank_count));
    close_with(json, '}');
}

static void put_file_traffic(struct json_writer *json, const struct file_traffic *traffic,
                             int64_t time)
{
    put_integer(json, "bytes_written", traffic->bytes_written);
    put_integer(json, "bytes_read", traffic->bytes_read);
    put_integer(json, "writes", traffic->writes);
    put_integer(json, "reads", traffic->reads);
    put_integer(json, "small_accesses", traffic->small_accesses);
    if (time < 0)
        return;
    put_integer(json, "time_ns", time);
    put_integer(json, "bytes_per_second", file_rate(traffic, time));
}

static void put_files(struct json_writer *json, const struct job_files *files)
{
    open_with(json, "all_files", '{');
    put_file_traffic(json, &files->total, files->time);
    close_with(json, '}');
    open_with(json, "files", '[');
    for (int i = 0; i < files->count; i++) {
        const struct profile_file *file = files->list[i];
        open_with(json, NULL, '{');
        if (*file->summary.name) {
            put_text(json, "name", file->summary.name);
            put_integer(json, "ranks", file->ranks);
            put_integer(json, "slowest_rank", file->slowest_rank);
        } else {
            put_literal(json, "name", "null");
        }
        put_file_traffic(json, &file->summary.traffic,
                         *file->summary.name ? file->summary.time : -1);
        close_with(json, '}');
    }
    close_with(json, ']');
}

static void put_gpu_figures(struct json_writer *json, const struct job_profile *profile)
{
    struct gpu_figure figure;
    open_with(json, "gpu", '{');
    for (size_t position = 0; job_profile_next_gpu_figure(profile, &position, &figure);)
        put_integer(json, figure.name, figure.value);
    close_with(json, '}');
}

void profile_json_write(FILE *out, const struct job_profile *profile)
{
    struct json_writer json = {.out = out};
    open_with(&json, NULL, '{');
    put_job(&json, profile);
    put_ranks(&json, profile);
    put_sites(&json, profile);
    put_sizes(&json, profile);
    put_traffic(&json, profile);
    put_one_sided(&json, profile);
    put_files(&json, &profile->files);
    put_gpu_figures(&json, profile);
    fputs("\n}\n", out);
}
