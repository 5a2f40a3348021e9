#include "launcher/tree/tree.h"

#include "launcher/common/job.h"
#include "launcher/common/process.h"
#include "launcher/frontend/failure_detector.h"
#include "launcher/iof/output_reader.h"
#include "launcher/tree/heartbeat.h"
#include "launcher/tree/reconnect.h"
#include "launcher/tree/remote_shell.h"
#include "launcher/tree/route.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* How long a remote shell gets to exit once its streams are closed. */
enum { EXIT_GRACE = 2 * SECOND };

/* How much a login script may print without a newline. */
enum { NOISE_LIMIT = 64 * KIB };

/* In terms of host_timeout: how often a detour is sought in that time, and how many times as long a
 * host that has been logged in to gets to load the agent from its file system. */
enum { DETOUR_ROUNDS = 6, LOADING_FACTOR = 20 };
enum { SHORTEST_ROUND = 3 }; /* seconds */

struct branch {
    int host, hosts_end;
    pid_t shell; /* 0 unless it runs */
    struct link link;
    struct pulse pulse;
    struct detour detour;
    struct stream errors;
    struct event_timer exit_deadline;
    int lost_status; /* of a shell that has lost its connection, while a detour is sought */
    bool logged_in, greeted;
    bool done; /* nothing more is expected of it */
    bool cut;  /* its end is no news */
};

static struct branch *branches;
static int branch_count;

static const char *name_of(const struct branch *branch)
{
    return job.hosts.items[branch->host];
}

static void kill_shells(struct event_timer *timer)
{
    const struct branch *branch = CONTAINER_OF(timer, struct branch, exit_deadline);
    if (branch->link.open && !branch->link.broken)
        return; /* it has moved meanwhile */
    if (branch->shell > 0)
        kill(-branch->shell, SIGKILL);
    if (branch->detour.shell > 0)
        kill(-branch->detour.shell, SIGKILL);
}

/* The agent kills its ranks and exits: at once, or if this does not reach it, a little later. */
static void hang_up(struct branch *branch)
{
    if (branch->greeted)
        link_send(&branch->link, &(struct message){.type = MESSAGE_DISMISSED});
    link_close(&branch->link);
    pulse_stop(&branch->pulse);
    detour_settle(&branch->detour);
    event_timer_start(&main_loop, &branch->exit_deadline, EXIT_GRACE);
}

static void cut(struct branch *branch)
{
    branch->done = branch->cut = true;
    hang_up(branch);
    remote_stop(branch->shell);
    remote_stop(branch->detour.shell);
}

static void link_lost(struct link *link)
{
    hang_up(CONTAINER_OF(link, struct branch, link));
}

/* How the shell ends will tell whether it was the agent or the connection that failed. */
static void link_broke(struct link *link)
{
    struct branch *branch = CONTAINER_OF(link, struct branch, link);
    branch->lost_status = 0;
    if (branch->done || !branch->detour.is_possible)
        hang_up(branch);
    else
        event_timer_start(&main_loop, &branch->exit_deadline, EXIT_GRACE);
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

static void ticked(struct pulse *pulse)
{
    struct branch *branch = CONTAINER_OF(pulse, struct branch, pulse);
    bool is_loading = branch->logged_in && !branch->greeted;
    int limit = job.options.host_timeout * (is_loading ? LOADING_FACTOR : 1);
    if (pulse_is_overdue(pulse, limit)) {
        cut(branch);
        lose(branch, text_format("%s has not answered for %d s; check the host and its %s, or "
                                 "raise the parameter host_timeout",
                                 name_of(branch), limit, is_loading ? "file systems" : "network"));
    } else if (pulse->silent_seconds % MAX(limit / DETOUR_ROUNDS, SHORTEST_ROUND) == 0) {
        detour_seek(&branch->detour);
    }
}

static bool agent_spoke(struct link *link, const struct message *message)
{
    struct branch *branch = CONTAINER_OF(link, struct branch, link);
    pulse_heard(&branch->pulse);
    detour_settle(&branch->detour);
    if (message->type == MESSAGE_ADDRESSES)
        return detour_learn(&branch->detour, message);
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
    char *own = text_format("%s/%d", WEFT_VERSION, PROTOCOL_VERSION);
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
        if (text_starts_with(line, REMOTE_GREETING))
            check_version(branch, line + strlen(REMOTE_GREETING));
        else if (strcmp(line, REMOTE_LOGGED_IN) == 0)
            branch->logged_in = true;
        else if (*line)
            report("%s: %s", name_of(branch), line);
        free(line);
    }
    return branch->greeted;
}

static void start_branch(struct branch *branch)
{
    branch->link = (struct link){.received = agent_spoke,
                                 .lost = link_lost,
                                 .broke = link_broke,
                                 .greeted = await_greeting,
                                 .message_limit = LINK_MESSAGE_LIMIT,
                                 .lasting = true};
    branch->detour = (struct detour){.host = name_of(branch), .link = &branch->link};
    branch->errors.host = name_of(branch);
    branch->exit_deadline.expired = kill_shells;
    int descriptor, errors = stream_open(&branch->errors, false);
    struct strings command = remote_agent_command(name_of(branch));
    pid_t shell = remote_start(&command, errors, &descriptor);
    branch->shell = MAX(shell, 0);
    if (shell < 0)
        report_failure(EXIT_FAILURE,
                       "cannot run %s to reach %s (%m); install it, or add it to PATH",
                       job.remote_shell.items[0], name_of(branch));
    close(errors);
    link_open(&branch->link, descriptor, descriptor);
    pulse_start(&branch->pulse, ticked);
    if (shell < 0)
        cut(branch);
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

static void carrier_ended(struct branch *branch, int wait_status)
{
    link_drain(&branch->link);
    link_break(&branch->link);
    if (branch->link.open && process_exit_status(wait_status) == REMOTE_CONNECTION_FAILED) {
        branch->lost_status = wait_status;
        detour_seek(&branch->detour);
        return;
    }
    bool expected = branch->cut || branch->done;
    cut(branch);
    if (!expected)
        report_loss(branch, wait_status);
}

void tree_reaped(pid_t process, int wait_status)
{
    for (struct branch *branch = branches; branch < branches + branch_count; branch++) {
        bool is_first = branch->shell == process;
        bool carried_link =
            detour_reaped(&branch->detour, process) || (is_first && branch->detour.turns == 0);
        if (is_first) {
            branch->shell = 0;
            stream_close(&branch->errors);
        }
        if (carried_link)
            carrier_ended(branch, wait_status);
        if (branch->lost_status && branch->link.broken && !branch->cut &&
            !detour_is_sought(&branch->detour)) {
            cut(branch);
            report_loss(branch, branch->lost_status);
        }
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
        while (branches[i].shell > 0 || branches[i].detour.shell > 0)
            loop_turn();
}
