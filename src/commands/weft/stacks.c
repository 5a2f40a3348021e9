/* weft stacks: where the ranks of running jobs are, as one tree for each job. */
#include "base/log.h"
#include "commands/common/stack_protocol.h"
#include "commands/common/stack_tree.h"
#include "commands/weft/commands.h"
#include "commands/weft/running_jobs.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

struct stacks_options {
    bool all_threads;
    pid_t pid;
};

static int jobs_shown;

static bool parse(char **words, struct stacks_options *options)
{
    for (; *words; words++) {
        if (strcmp(*words, "--threads") == 0) {
            options->all_threads = true;
        } else if (options->pid || !text_to_number(*words, 1, INT32_MAX, &options->pid)) {
            log_line("`weft stacks` does not take '%s'; give it --threads, or the process id of "
                     "one mpiexec or rank",
                     *words);
            return false;
        }
    }
    return true;
}

static void show_launcher(struct running_launcher launcher)
{
    size_t size;
    char *tree = running_launcher_answer(launcher, &size);
    if (tree) {
        printf("%smpiexec %d:\n", jobs_shown++ > 0 ? "\n" : "", launcher.pid);
        fwrite(tree, 1, size, stdout);
    }
    free(tree);
}

static void read_stacks(struct stack_reader *reader, const struct status_reader *ranks, int count,
                        bool all_threads)
{
    pid_t *processes = xcalloc(count, sizeof *processes);
    for (int i = 0; i < count; i++)
        processes[i] = ranks[i].pid;
    stack_reader_start(reader, processes, count, all_threads);
    free(processes);
    if (reader->output < 0)
        return;
    while (byte_queue_read(&reader->received, reader->output) != READ_END)
        continue;
    close(reader->output);
    waitpid(reader->process, NULL, 0);
}

/* Takes the ranks that one job has on this host. */
static void show_ranks(const struct status_reader *ranks, int count, bool all_threads)
{
    struct stack_reader reader;
    read_stacks(&reader, ranks, count, all_threads);
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    struct rank_stacks *stacks = xcalloc(count, sizeof *stacks);
    for (int i = 0; i < count; i++)
        stacks[i] = (struct rank_stacks){ranks[i].first.rank, ranks[i].pid, host,
                                         stack_reader_next(&reader)};
    printf("%sThe job of process %d", jobs_shown++ > 0 ? "\n" : "", ranks->pid);
    printf(count < ranks->first.size ? ", with %d of its %d ranks on this host:\n" : ":\n", count,
           ranks->first.size);
    stack_tree_print(stdout, stacks, count, false);
    free(stacks);
    byte_queue_clear(&reader.received);
}

int command_stacks(char **words)
{
    struct stacks_options options = {0};
    if (!parse(words, &options))
        return STATUS_USAGE;
    struct running_jobs jobs;
    running_jobs_find(options.pid, options.all_threads ? TOOL_REQUEST_THREADS : TOOL_REQUEST_STACKS,
                      &jobs);
    for (int i = 0; i < jobs.launcher_count; i++)
        show_launcher(jobs.launchers[i]);
    for (int first = 0, end = 0; first < jobs.rank_count; first = end) {
        while (end < jobs.rank_count && jobs.ranks[end].first.job == jobs.ranks[first].first.job)
            end++;
        show_ranks(jobs.ranks + first, end - first, options.all_threads);
    }
    if (jobs_shown == 0)
        running_jobs_explain_absence("stacks", options.pid, jobs.refused);
    running_jobs_free(&jobs);
    return jobs_shown > 0 && fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
