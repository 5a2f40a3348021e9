/* What the profile's page says of made-up jobs of 1,000 ranks. Given a file name, it saves one. */
#include "base/clock.h"
#include "base/output_file.h"
#include "check.h"
#include "diagnostics/profile/page.h"
#include "diagnostics/profile/text.h"

enum {
    RANKS = 1000,
    RANKS_PER_HOST = 50,
    SITES = 40,
    FILES_PER_RANK = 5,
    RUN = 100,
    PAGE_LIMIT = 100 * KIB
};

static const char hostile[] = "<script>alert('\"&')</script>\xff";

/* Times are in seconds. Ranks from `first_odd` up to `end_odd` compute for `odd_computing`. */
struct job {
    int computing, transfer;
    int first_odd, end_odd, odd_computing;
    int64_t calls;
    bool oversubscribed;
};

static void add_rank(struct job_profile *profile, const struct job *job, int rank)
{
    bool odd = rank >= job->first_odd && rank < job->end_odd;
    struct rank_summary summary = {
        .computing =
            (int64_t)(odd ? job->odd_computing : job->computing) * SECOND - random_below(SECOND),
        .oversubscribed = job->oversubscribed,
        .transfer = (int64_t)job->transfer * SECOND};
    summary.waiting = (int64_t)RUN * SECOND - summary.computing - summary.transfer;
    snprintf(summary.host, sizeof summary.host, "node%d%s", rank / RANKS_PER_HOST, hostile);
    for (int cell = 0; cell * map_step(RANKS) < RANKS; cell++)
        summary.traffic.sent[cell] = SECOND / (1 + 3 * abs(cell - rank / map_step(RANKS)));
    for (int class = 0; class < SIZE_CLASSES; class ++)
        summary.traffic.sizes[class] = (struct size_class){1, (int64_t)1 << 2 * class};
    summary.counters.gpu_staged_remote_bytes = MIB;
    summary.counters.io_rounds = 1;
    job_profile_add_rank(profile, rank, &summary);
    for (int number = 0; number < SITES; number++) {
        int64_t time = summary.waiting >> (SITES - number);
        struct site_summary site = {{job->calls, time, time, 0}, 0, number, "MPI_Recv", ""};
        snprintf(site.object, sizeof site.object, "/none/<img src=x>");
        CHECK_EQUAL(job_profile_add_site(profile, rank, &site), 0);
    }
    for (int number = 0; number < FILES_PER_RANK; number++) {
        struct file_summary file = {{0, MIB, 0, 1, 0}, 1 + random_below(SECOND), ""};
        snprintf(file.name, sizeof file.name, "%s.%d.%d", hostile, rank, number);
        CHECK_EQUAL(job_files_add(&profile->files, rank, &file), 0);
    }
}

static char *page_of(struct job job)
{
    struct job_profile *profile;
    CHECK_EQUAL(job_profile_create(RANKS, 0, RANKS, &profile), 0);
    profile->program = hostile;
    profile->host_count = RANKS / RANKS_PER_HOST;
    for (int rank = 0; rank < RANKS; rank++)
        add_rank(profile, &job, rank);
    job_profile_sort(profile);
    const struct profile_site *site = profile->site_list;
    for (int i = 0; i < SITES / 2; i++, site = site->next)
        CHECK_EQUAL(site->address.offset, SITES - 1 - i);

    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    profile_page_write(out, profile);
    fclose(out);
    job_profile_destroy(profile);
    CHECK_CONTAINS(text, "All 4,097 or more files</b><td><td>4.88 GiB<td><td>5,000<");
    CHECK_CONTAINS(text, "<table>\n<tr><td><b>1000 MiB</b><td class='text place fill'>GPU bytes");
    CHECK(!strstr(text, "IPC") && !strstr(text, "Rounds"));
    CHECK(size < PAGE_LIMIT);
    CHECK(!strstr(text, "<script") && !strstr(text, "<img") && !strchr(text, '\xff'));
    return text;
}

static void check_says(struct job job, const char *heading, const char *detail)
{
    char *text = page_of(job);
    CHECK_CONTAINS(text, heading);
    CHECK_CONTAINS(text, detail);
    free(text);
}

static void check_figures(void)
{
    CHECK_TEXT(as_time(0).text, "0 ns");
    CHECK_TEXT(as_time(1250 * MICROSECOND).text, "1.25 ms");
    CHECK_TEXT(as_time(SECOND - 1).text, "1000 ms");
    CHECK_TEXT(as_bytes(1023).text, "1023 B");
    CHECK_TEXT(as_bytes(INT64_MAX).text, "8 EiB");
    CHECK_TEXT(as_count(1234567).text, "1,234,567");
    CHECK_TEXT(as_percent(0.004).text, "0.4%");
}

int main(int argc, char **argv)
{
    struct job one_slow = {40, 2, 517, 518, 97, 100, false};
    check_figures();
    check_says(one_slow, "<h1>The others wait for rank 517<", "class=slow title='rank 517 on");
    check_says((struct job){40, 2, 7, 10, 97, 100, false}, "wait for ranks 7, 8 and 9<",
               "by up to 57%");
    check_says((struct job){40, 2, 50, 100, 97, 100, false}, " and 49 more<", "look at the host");
    check_says((struct job){97, 2, 0, 300, 5, 100, false}, "too little to do", "works for only");
    check_says((struct job){97, 2, 0, 0, 0, 100, false}, "Computing limits", "2% in transfer");
    check_says((struct job){40, 58, 0, 0, 0, 100, false}, "Moving data", "take 58% of the time");
    check_says((struct job){40, 2, 0, 0, 0, 100, false}, "take turns", "--trace");
    check_says((struct job){40, 2, 0, 0, 0, 10000000, false}, "latency", "fewer and longer");
    check_says((struct job){40, 2, 0, 0, 0, 100, true}, "wait for CPUs", "fewer ranks");
    if (argc > 1) {
        char *text = page_of(one_slow);
        CHECK_EQUAL(output_file_write(argv[1], text, strlen(text)), 0);
        free(text);
    }
    return 0;
}
