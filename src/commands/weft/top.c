/* weft top: what the ranks of running jobs are doing. */
#include "commands/weft/top.h"

#include "base/log.h"
#include "commands/weft/commands.h"
#include "commands/weft/running_jobs.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { PAUSE = SECOND - STATUS_SAMPLE_SPAN, LINES_AROUND_ROWS = 4 };

struct top_options {
    bool once, json;
    pid_t pid;
};

static bool parse(char **words, struct top_options *options)
{
    for (; *words; words++) {
        char *end;
        long number = strtol(*words, &end, 10);
        if (strcmp(*words, "--once") == 0) {
            options->once = true;
        } else if (strcmp(*words, "--json") == 0) {
            options->json = options->once = true;
        } else if (!*end && number > 0 && number <= INT_MAX && !options->pid) {
            options->pid = (pid_t)number;
        } else {
            log_line("`weft top` does not take '%s'; give it --once, --json, or the process id of "
                     "one mpiexec or rank",
                     *words);
            return false;
        }
    }
    return true;
}

static void show(const struct top_options *options, const struct job_views *views)
{
    struct winsize screen = {0};
    if (options->json) {
        job_views_print_json(views);
    } else if (!options->once && ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen) == 0 && screen.ws_row) {
        fputs("\033[H\033[J", stdout);
        job_views_print_table(views, MAX(screen.ws_row / views->count - LINES_AROUND_ROWS, 1),
                              screen.ws_col);
    } else {
        job_views_print_table(views, INT_MAX, INT_MAX);
    }
}

int command_top(char **words)
{
    struct top_options options = {0};
    if (!parse(words, &options))
        return STATUS_USAGE;
    for (bool is_first = true;; is_first = false) {
        struct job_views views;
        job_views_collect(options.pid, &views);
        bool goes_on = views.count > 0;
        if (goes_on)
            show(&options, &views);
        else if (is_first)
            running_jobs_explain_absence("top", options.pid, views.refused);
        job_views_free(&views);
        if (fflush(stdout) != 0)
            return EXIT_FAILURE;
        if (!goes_on || options.once)
            return is_first && !goes_on ? EXIT_FAILURE : EXIT_SUCCESS;
        nanosleep(&(struct timespec){.tv_nsec = PAUSE}, NULL);
    }
}
