/* Running one of the doctor's jobs, and collecting its reports. */
#include "base/clock.h"
#include "commands/common/prefix.h"
#include "commands/weft/doctor/doctor.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void add_path(struct string_list *words, const char *relative)
{
    char path[PATH_MAX];
    usage_error_on(prefix_path(relative, path));
    string_list_add(words, path);
}

static void add_words(struct string_list *words, char *const *added)
{
    while (*added)
        string_list_add(words, *added++);
}

/* Gives its standard output. */
static FILE *start(char **words, pid_t *pid)
{
    int ends[2];
    posix_spawn_file_actions_t actions;
    if (pipe2(ends, O_CLOEXEC) != 0)
        launcher_fatal("cannot make a pipe: %s; raise `ulimit -n`", strerror(errno));
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    int error = posix_spawn(pid, words[0], &actions, NULL, words, environ);
    if (error)
        launcher_fatal("cannot run %s: %s; check Weft's installation", words[0], strerror(error));
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    return check_allocation(fdopen(ends[0], "r"));
}

static void add_report(struct reports *reports, const char *text)
{
    reports->lines =
        xreallocarray(reports->lines, (size_t)reports->count + 1, sizeof *reports->lines);
    struct report *report = &reports->lines[reports->count++];
    char *rest = xasprintf("%.*s", (int)strcspn(text, "\n"), text);
    for (int i = 0; i < REPORT_FIELD_LIMIT; i++)
        report->fields[i] = rest ? strsep(&rest, "\t") : "";
}

struct reports probe_job_run(const struct doctor *doctor, int seconds, const char *command,
                             char *const *arguments)
{
    struct string_list words = {0};
    char limit[16];
    snprintf(limit, sizeof limit, "%d", seconds);
    add_path(&words, "bin/mpiexec");
    add_words(&words, (char *[]){"--pernode", "--timeout", limit, NULL});
    add_words(&words, doctor->options);
    add_path(&words, command);
    add_words(&words, arguments);

    struct reports reports = {0};
    pid_t pid;
    int64_t begin = clock_now();
    fflush(stdout);
    FILE *output = start(words.items, &pid);
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, output) > 0;)
        if (strstr(line, REPORT_MARK))
            add_report(&reports, strstr(line, REPORT_MARK) + strlen(REPORT_MARK));
    free(line);
    fclose(output);
    int status = 0;
    waitpid(pid, &status, 0);
    reports.status = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNAL_BASE + WTERMSIG(status);
    reports.seconds = (double)(clock_now() - begin) / SECOND;
    string_list_clear(&words);
    return reports;
}

void reports_free(struct reports *reports)
{
    for (int i = 0; i < reports->count; i++)
        free(reports->lines[i].fields[0]);
    free(reports->lines);
}
