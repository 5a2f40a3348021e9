#include "launcher/agent/agent.h"

#include "base/parameter.h"
#include "launcher/agent/exit_reports.h"
#include "launcher/agent/fault_tolerance.h"
#include "launcher/agent/host_table_writer.h"
#include "launcher/agent/pmi_store.h"
#include "launcher/agent/rank_server.h"
#include "launcher/agent/ranks.h"
#include "launcher/agent/scheduler_signals.h"
#include "launcher/agent/spawned_launchers.h"
#include "launcher/agent/stack_collector.h"
#include "launcher/agent/status_collector.h"
#include "launcher/common/job.h"
#include "launcher/common/report.h"
#include "launcher/common/subprocess.h"
#include "launcher/tree/heartbeat.h"
#include "launcher/tree/reconnect_relay.h"
#include "launcher/tree/remote_shell.h"
#include "launcher/tree/route.h"
#include "launcher/tree/tree.h"
#include "launcher/tree/tree_barrier.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PARENT_BACKLOG_LIMIT = 4 * MIB };

/* How long to wait for a reconnect once the stream has ended. If heartbeats came until then, a
 * reset looks just like the death of the front end, which the ranks must not outlive for long. */
enum { WAIT_AFTER_RESET = 2 * SECOND, SECONDS_AFTER_SILENCE = 30, SILENT_TICKS = 2 };

static struct event_watch signals;
static void (*signal_handler)(int number);
static struct heartbeat parent_heartbeat;
static bool has_job;

static void reap_children(void)
{
    int wait_status;
    for (pid_t child; (child = waitpid(-1, &wait_status, WNOHANG | WUNTRACED)) > 0;) {
        if (WIFSTOPPED(wait_status))
            ranks_stopped(child, WSTOPSIG(wait_status));
        else if (!ranks_reaped(child, wait_status))
            tree_reaped(child, wait_status);
    }
}

static void signal_arrived(struct event_watch *watch)
{
    struct signalfd_siginfo signal;
    if (read(watch->descriptor, &signal, sizeof signal) != sizeof signal)
        return;
    if (signal.ssi_signo == SIGCHLD)
        reap_children();
    else
        signal_handler((int)signal.ssi_signo);
}

void agent_start(void (*signalled)(int number))
{
    signal_handler = signalled;
    signals = (struct event_watch){.descriptor = subprocess_init(), .ready = signal_arrived};
    main_loop_watch(&signals, EPOLLIN);
    tree_start();
    ranks_start();
    scheduler_signals_start();
    tree_barrier_start();
}

bool agent_receive(const struct launcher_message *message)
{
    int32_t number;
    if (message->type == LAUNCHER_MSG_BARRIER_PASSED)
        tree_barrier_pass();
    else if (message->type == LAUNCHER_MSG_ADDRESSES)
        host_table_writer_add(message);
    else if (message->type == LAUNCHER_MSG_EXIT_EVENTS)
        agent_ft_forward_exits(message);
    else if (message->type == LAUNCHER_MSG_RELAY)
        rank_server_broadcast(message);
    else if (message->type == LAUNCHER_MSG_PMI_VALUES)
        return pmi_store_update(message);
    else if (message->type == LAUNCHER_MSG_STACK_QUERY)
        return stack_collector_start(message);
    else if (!launcher_message_read(message, &number, sizeof number))
        return false;
    else if (message->type == LAUNCHER_MSG_SIGNAL)
        scheduler_signals_pass_on(number);
    else if (message->type == LAUNCHER_MSG_STOP)
        scheduler_signals_stop(number);
    else if (message->type == LAUNCHER_MSG_SIGNAL_SPAWNED)
        spawned_launchers_signal(number);
    else if (message->type == LAUNCHER_MSG_STATUS_QUERY)
        status_collector_start(number);
    else if (message->type == LAUNCHER_MSG_PAUSE_OUTPUT)
        output_readers_pause(PAUSE_FOR_WRITER, number);
    else
        return false;
    return true;
}

bool agent_done(void)
{
    return ranks_done() && tree_done() && !stack_collector_is_busy();
}

void agent_finish(void)
{
    ranks_stop(SIGKILL);
    tree_shutdown();
    ranks_kill_all();
}

static void agent_signalled(int number)
{
    if (scheduler_signals_take(number))
        return;
    if (number == SIGUSR1 || number == SIGUSR2 || number == SIGTSTP || number == SIGCONT)
        ranks_signal(number);
    else if (job.options.fault_tolerant)
        channel_close(&parent_channel); /* so only this host is lost */
    else
        launcher_report_failure(EXIT_SIGNAL_BASE + number,
                                "the agent on %s got SIG%s; see that host's logs for who sent it",
                                job.hosts.items[job.host], signal_name(number));
}

static void parent_lost(struct launcher_channel *channel)
{
    (void)channel;
    heartbeat_stop(&parent_heartbeat);
}

static void reconnect_timed_out(struct event_timer *timer)
{
    (void)timer;
    if (parent_channel.broken)
        channel_close(&parent_channel);
}

static void parent_disconnected(struct launcher_channel *channel)
{
    static struct event_timer timeout = {.expired = reconnect_timed_out};
    int seconds = job.options.host_timeout ? job.options.host_timeout : SECONDS_AFTER_SILENCE;
    if (!has_job)
        channel_close(channel);
    else if (parent_heartbeat.silent_seconds >= SILENT_TICKS)
        event_timer_start(&main_loop, &timeout, (int64_t)seconds * SECOND);
    else if (scheduler_signals_end_the_job()) /* which may have ended the batch script first */
        event_timer_start(&main_loop, &timeout, (int64_t)job.options.kill_grace * SECOND);
    else
        event_timer_start(&main_loop, &timeout, WAIT_AFTER_RESET);
}

static void check_parent(struct heartbeat *heartbeat)
{
    if (heartbeat_is_overdue(heartbeat, job.options.host_timeout))
        channel_close(&parent_channel);
}

/* A front end that is about to suspend itself will be silent for as long as the user likes. */
static bool announces_suspension(const struct launcher_message *message)
{
    int32_t number;
    return message->type == LAUNCHER_MSG_SIGNAL &&
           launcher_message_read(message, &number, sizeof number) && number == SIGTSTP;
}

static bool receive_from_parent(struct launcher_channel *channel,
                                const struct launcher_message *message)
{
    if (!has_job) {
        has_job = message->type == LAUNCHER_MSG_JOB && job_decode(message);
        if (has_job) {
            parameters.redirect_libraries = job.options.redirect_libraries;
            heartbeat_start(&parent_heartbeat, check_parent);
            heartbeat_send_on(&parent_heartbeat, channel);
            reconnect_listen();
            agent_start(agent_signalled);
        }
        return has_job;
    }
    if (message->type == LAUNCHER_MSG_SIGNAL || message->type == LAUNCHER_MSG_STOP)
        parent_heartbeat.suspended = announces_suspension(message);
    heartbeat_reset(&parent_heartbeat);
    if (message->type == LAUNCHER_MSG_SHUTDOWN)
        channel_close(channel);
    return !channel->open || message->type == LAUNCHER_MSG_HEARTBEAT || route_message(message);
}

int agent_main(void)
{
    if (!remote_shell_print_banner())
        return EXIT_FAILURE;
    fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
    fcntl(STDOUT_FILENO, F_SETFL, O_NONBLOCK);
    parent_channel = (struct launcher_channel){.received = receive_from_parent,
                                               .lost = parent_lost,
                                               .broke = parent_disconnected,
                                               .message_limit = CHANNEL_MESSAGE_LIMIT,
                                               .resumable = true};
    channel_open(&parent_channel, STDIN_FILENO, STDOUT_FILENO);

    bool sent_done = false;
    while (parent_channel.open) {
        main_loop_run_once();
        output_readers_pause(PAUSE_FOR_CHANNEL,
                             channel_backlog(&parent_channel) > PARENT_BACKLOG_LIMIT);
        if (has_job && !sent_done && agent_done()) {
            exit_reports_send_done();
            sent_done = true;
        }
    }
    if (has_job)
        agent_finish();
    return sent_done ? EXIT_SUCCESS : EXIT_FAILURE;
}
