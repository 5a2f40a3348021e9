#include "cli/mpiexec/tree.h"

#include "cli/mpiexec/job.h"
#include "cli/mpiexec/losses.h"
#include "cli/mpiexec/process.h"
#include "cli/mpiexec/pulse.h"
#include "cli/mpiexec/route.h"
#include "cli/mpiexec/stream.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* How long a remote shell gets to exit once its streams are closed. */
enum { EXIT_GRACE = 2 * SECOND };

/* How much a login script may print without a newline. */
enum { NOISE_LIMIT = 64 * KIB };

struct branch {
    int host, hosts_end;
    pid_t shell; /* 0 unless it runs */
    struct link link;
    struct pulse pulse;
    struct stream errors;
    struct timer exit_deadline;
    bool greeted;
    bool done; /* nothing more is expected of it */
    bool cut;  /* its end is no news */
};

static struct branch *branches;
static int branch_count;

static const char *name_of(const struct branch *branch)
{
    return job.hosts.items[branch->host];
}

static void kill_shell(struct timer *timer)
{
    kill(-CONTAINER_OF(timer, struct branch, exit_deadline)->shell, SIGKILL);
}

/* An agent takes the end of its input as the order to kill its ranks and exit. */
static void hang_up(struct branch *branch)
{
    link_close(&branch->link);
    pulse_stop(&branch->pulse);
    if (branch->shell > 0)
        timer_start(&branch->exit_deadline, EXIT_GRACE);
}

static void cut(struct branch *branch)
{
    branch->done = branch->cut = true;
    hang_up(branch);
    if (branch->shell > 0) {
        kill(-branch->shell, SIGTERM);
        kill(-branch->shell, SIGCONT); /* one that tried to prompt has been stopped */
    }
}

static void link_lost(struct link *link)
{
    hang_up(CONTAINER_OF(link, struct branch, link));
}

/* Frees the reason. A host that has never answered is a mistake in the job, and always ends it. */
static void lose(const struct branch *branch, char *reason)
{
    if (job.options.fault_tolerant && branch->greeted)
        losses_report_hosts(branch->host, branch->hosts_end, reason);
    else
        report_failure(EXIT_FAILURE, "%s", reason);
    free(reason);
}

static void fell_silent(struct pulse *pulse)
{
    struct branch *branch = CONTAINER_OF(pulse, struct branch, pulse);
    cut(branch);
    lose(branch,
         text_format("%s has not answered for %d s; check the host and its network, or raise the "
                     "parameter host_timeout",
                     name_of(branch), job.options.host_timeout));
}

static bool agent_spoke(struct link *link, const struct message *message)
{
    struct branch *branch = CONTAINER_OF(link, struct branch, link);
    pulse_heard(&branch->pulse);
    branch->done |= message->type == MESSAGE_DONE;
    return message->type == MESSAGE_DONE || message->type == MESSAGE_HEARTBEAT ||
           (message->to != PARTY_AGENTS && route(message));
}

static void send_job(struct branch *branch)
{
    struct buffer body = {0};
    job_encode(&body, branch->host, branch->hosts_end);
    link_send(&branch->link,
              &(struct message){MESSAGE_JOB, PARTY_LAUNCHER, PARTY_AGENTS, body.memory, body.size});
    buffer_clear(&body);
    int32_t hold = streams_are_held(HOLD_FOR_CONSOLE);
    link_send(&branch->link, &(struct message){MESSAGE_HOLD, PARTY_LAUNCHER, PARTY_AGENTS,
                                               (char *)&hold, sizeof hold});
    losses_recount(&branch->link);
    branch->greeted = true;
    pulse_beat_on(&branch->pulse, &branch->link);
}

static void check_version(struct branch *branch, const char *version)
{
    char *own = text_format("%s/%d", TREE_VERSION, PROTOCOL_VERSION);
    if (strcmp(version, own) == 0) {
        send_job(branch);
    } else {
        cut(branch);
        report_failure(EXIT_FAILURE,
                       "%s has Weft version %s at %s, and this is version %s; install the same "
                       "version on every host",
                       name_of(branch), version, job.agent_path, own);
    }
    free(own);
}

/* Login scripts may print before the agent does. */
static bool await_greeting(struct link *link)
{
    struct branch *branch = CONTAINER_OF(link, struct branch, link);
    struct buffer *input = &link->input;
    while (!branch->greeted && input->size > 0) {
        const char *front = buffer_front(input), *newline = memchr(front, '\n', input->size);
        if (!newline && input->size < NOISE_LIMIT)
            break;
        int length = newline ? (int)(newline - front) : NOISE_LIMIT - 1;
        char *line = text_format("%.*s", length, front);
        buffer_consume(input, length + 1);
        if (text_starts_with(line, TREE_GREETING))
            check_version(branch, line + strlen(TREE_GREETING));
        else if (*line)
            report("%s: %s", name_of(branch), line);
        free(line);
    }
    return branch->greeted;
}

/* ssh gives its command to a shell, for which the path must stay one word. */
static char *remote_command(void)
{
    struct buffer quoted = {0};
    for (const char *next = job.agent_path; *next; next++)
        buffer_append(&quoted, *next == '\'' ? "'\\''" : next, *next == '\'' ? 4 : 1);
    char *command = text_format("exec '%.*s' " TREE_AGENT_FLAG, (int)quoted.size, quoted.memory);
    buffer_clear(&quoted);
    return command;
}

static struct strings shell_arguments(const char *host)
{
    struct strings arguments = {0};
    for (int i = 0; i < job.remote_shell.count; i++)
        strings_add(&arguments, job.remote_shell.items[i]);
    strings_add(&arguments, host);
    if (job.options.slurm) {
        strings_add(&arguments, job.agent_path);
        strings_add(&arguments, TREE_AGENT_FLAG);
    } else {
        char *command = remote_command();
        strings_add(&arguments, command);
        free(command);
    }
    return arguments;
}

static void start_branch(struct branch *branch)
{
    branch->link = (struct link){.received = agent_spoke,
                                 .lost = link_lost,
                                 .greeted = await_greeting,
                                 .message_limit = LINK_MESSAGE_LIMIT};
    branch->errors.host = name_of(branch);
    branch->exit_deadline.expired = kill_shell;
    int ends[2], errors = stream_open(&branch->errors, false);
    if (errors < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        die("cannot open streams to %s (%m); raise the limit on open files", name_of(branch));
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    link_open(&branch->link, ends[0], ends[0]);
    pulse_start(&branch->pulse, fell_silent);

    struct strings arguments = shell_arguments(name_of(branch));
    pid_t shell = process_start(&(struct process_plan){.path = arguments.items[0],
                                                       .arguments = arguments.items,
                                                       .environment = environ,
                                                       .streams = {ends[1], ends[1], errors},
                                                       .orphan_signal = SIGTERM});
    branch->shell = MAX(shell, 0);
    if (shell < 0) {
        report_failure(EXIT_FAILURE,
                       "cannot run %s to reach %s (%m); install it, or add it to PATH",
                       arguments.items[0], name_of(branch));
        cut(branch);
    }
    strings_clear(&arguments);
    close(ends[1]);
    close(errors);
}

void tree_start(void)
{
    int first = job.host + 1, hosts = job.hosts_end - first;
    int count = MIN(hosts, job.options.fan_out);
    branches = allocate(count, sizeof *branches);
    for (int64_t i = 0; i < count && !(i > 0 && branches[i - 1].cut); i++) {
        struct branch *branch = &branches[branch_count++];
        branch->host = first + (int)(i * hosts / count);
        branch->hosts_end = first + (int)((i + 1) * hosts / count);
        start_branch(branch);
    }
}

void tree_send(int host, const struct message *message)
{
    for (struct branch *branch = branches; branch < branches + branch_count; branch++)
        if (host >= branch->host && host < branch->hosts_end && branch->greeted)
            link_send(&branch->link, message);
}

void tree_broadcast(const struct message *message)
{
    for (struct branch *branch = branches; branch < branches + branch_count; branch++) {
        if (branch->greeted)
            link_send(&branch->link, message);
        else if (message->type == MESSAGE_STOP && !branch->cut)
            cut(branch);
    }
}

static void report_loss(const struct branch *branch, int wait_status)
{
    const char *shell = job.remote_shell.items[0], *how = process_describe(wait_status);
    if (branch->greeted)
        lose(branch, text_format("lost the agent on %s: %s %s; check that host and its network",
                                 name_of(branch), shell, how));
    else
        report_failure(EXIT_FAILURE,
                       "cannot start the agent on %s: %s %s; check that %s reaches it from %s "
                       "without a prompt, and that it has %s",
                       name_of(branch), shell, how, shell, job.hosts.items[job.host],
                       job.agent_path);
}

void tree_reaped(pid_t process, int wait_status)
{
    for (struct branch *branch = branches; branch < branches + branch_count; branch++) {
        if (branch->shell != process)
            continue;
        branch->shell = 0;
        timer_stop(&branch->exit_deadline);
        link_drain(&branch->link);
        stream_close(&branch->errors);
        bool expected = branch->cut || branch->done;
        cut(branch);
        if (!expected)
            report_loss(branch, wait_status);
    }
}

bool tree_done(void)
{
    for (int i = 0; i < branch_count; i++)
        if (!branches[i].done)
            return false;
    return true;
}

void tree_dismiss(void)
{
    for (int i = 0; i < branch_count; i++) {
        branches[i].cut = true;
        hang_up(&branches[i]);
    }
    for (int i = 0; i < branch_count; i++)
        while (branches[i].shell > 0)
            loop_turn();
}
