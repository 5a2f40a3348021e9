/* The stack reader, which unwinds the stacks of ranks and finds their source lines. It is a program
 * of its own so that neither a rank nor mpiexec has to wait for a disk or trust debug information.
 *
 *     stack_reader --crash             for dying ranks; see diagnostics/crash_protocol.h
 *     stack_reader [--threads] PID...  for live ones; see commands/common/stack_protocol.h */
#include "base/log.h"
#include "commands/common/stack_protocol.h"
#include "commands/stack_reader/crash_server.h"
#include "commands/stack_reader/live_stacks.h"
#include "diagnostics/crash_protocol.h"
#include "launcher/common/string_list.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* Its parent may have blocked or ignored the signal. */
static void limit_time(void)
{
    sigset_t only_alarm;
    sigemptyset(&only_alarm);
    sigaddset(&only_alarm, SIGALRM);
    signal(SIGALRM, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &only_alarm, NULL);
    alarm(STACK_READER_SECONDS);
}

static void read_live(char **words, int count)
{
    bool all_threads = count > 0 && strcmp(*words, STACK_READER_THREADS_FLAG) == 0;
    words += all_threads;
    count -= all_threads;
    pid_t *processes = xcalloc(count, sizeof *processes);
    for (int i = 0; i < count; i++)
        if (!text_to_number(words[i], 1, INT32_MAX, &processes[i]))
            usage_error("'%s' is no process id; use `weft stacks`", words[i]);
    live_stacks_print(processes, count, all_threads);
    free(processes);
}

int main(int count, char **words)
{
    log_set_prefix("stack reader");
    limit_time();
    if (count == 2 && strcmp(words[1], STACK_READER_CRASH_FLAG) == 0)
        crash_server_run(STDIN_FILENO);
    else
        read_live(words + 1, count - 1);
    /* What it has read stays in memory to the end, and is no leak. */
    _exit(fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}
