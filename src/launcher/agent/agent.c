#include "launcher/agent/agent.h"

#include "base/parameter.h"
#include "launcher/agent/ranks.h"
#include "launcher/common/job.h"
#include "launcher/common/process.h"
#include "launcher/tree/heartbeat.h"
#include "launcher/tree/reconnect_relay.h"
#include "launcher/tree/remote_shell.h"
#include "launcher/tree/route.h"
#include "launcher/tree/tree.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum { UPWARD_BACKLOG = 4 * MIB };

/* How long a detour has to arrive once the stream has ended. If heartbeats came until then, a reset
 * looks just like the death of the launcher, which the ranks must not outlive for long. */
enum { PATIENCE_AFTER_RESET = 2 * SECOND, SECONDS_AFTER_SILENCE = 30, SILENT_TICKS = 2 };

static struct event_watch signals;
static void (*signal_handler)(int number);
static struct pulse upward_pulse;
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
    signals = (struct event_watch){.descriptor = process_prepare(), .ready = signal_arrived};
    watch_for(&signals, EPOLLIN);
    tree_start();
    ranks_start();
}

bool agent_done(void)
{
    return ranks_done() && tree_done();
}

void agent_finish(void)
{
    ranks_stop(SIGKILL);
    tree_dismiss();
    ranks_sweep();
}

/* A batch system signals the agent as it would a rank. */
static void agent_signalled(int number)
{
    if (number == SIGUSR1 || number == SIGUSR2 || number == SIGTSTP || number == SIGCONT)
        ranks_signal(number);
    else if (job.options.fault_tolerant)
        link_close(&route_upward); /* so only this host is lost */
    else
        report_failure(STATUS_SIGNAL_BASE + number,
                       "the agent on %s got SIG%s; see that host's logs for who sent it",
                       job.hosts.items[job.host], sigabbrev_np(number));
}

static void upward_lost(struct link *link)
{
    (void)link;
    pulse_stop(&upward_pulse);
}

static void no_detour_came(struct event_timer *timer)
{
    (void)timer;
    if (route_upward.broken)
        link_close(&route_upward);
}

static void upward_broke(struct link *link)
{
    static struct event_timer patience = {.expired = no_detour_came};
    int seconds = job.options.host_timeout ? job.options.host_timeout : SECONDS_AFTER_SILENCE;
    if (!has_job)
        link_close(link);
    else if (upward_pulse.silent_seconds >= SILENT_TICKS)
        event_timer_start(&main_loop, &patience, (int64_t)seconds * SECOND);
    else
        event_timer_start(&main_loop, &patience, PATIENCE_AFTER_RESET);
}

static void upward_ticked(struct pulse *pulse)
{
    if (pulse_is_overdue(pulse, job.options.host_timeout))
        link_close(&route_upward);
}

/* A launcher that is about to suspend itself will be silent for as long as the user likes. */
static bool announces_suspension(const struct message *message)
{
    int32_t number;
    return message->type == MESSAGE_SIGNAL && message_read(message, &number, sizeof number) &&
           number == SIGTSTP;
}

static bool upward_spoke(struct link *link, const struct message *message)
{
    if (!has_job) {
        has_job = message->type == MESSAGE_JOB && job_decode(message);
        if (has_job) {
            parameters.redirect_libraries = job.options.redirect_libraries;
            pulse_start(&upward_pulse, upward_ticked);
            pulse_beat_on(&upward_pulse, link);
            detour_offer();
            agent_start(agent_signalled);
        }
        return has_job;
    }
    if (message->type == MESSAGE_SIGNAL || message->type == MESSAGE_STOP)
        upward_pulse.excused = announces_suspension(message);
    pulse_heard(&upward_pulse);
    if (message->type == MESSAGE_DISMISSED)
        link_close(link);
    return !link->open || message->type == MESSAGE_HEARTBEAT || route(message);
}

int agent_main(void)
{
    if (!remote_greet())
        return EXIT_FAILURE;
    fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
    fcntl(STDOUT_FILENO, F_SETFL, O_NONBLOCK);
    route_upward = (struct link){.received = upward_spoke,
                                 .lost = upward_lost,
                                 .broke = upward_broke,
                                 .message_limit = LINK_MESSAGE_LIMIT,
                                 .lasting = true};
    link_open(&route_upward, STDIN_FILENO, STDOUT_FILENO);

    bool said_done = false;
    while (route_upward.open) {
        loop_turn();
        streams_hold(HOLD_FOR_LINK, link_backlog(&route_upward) > UPWARD_BACKLOG);
        if (has_job && !said_done && agent_done()) {
            link_send(&route_upward, &(struct message){.type = MESSAGE_DONE});
            said_done = true;
        }
    }
    if (has_job)
        agent_finish();
    return said_done ? EXIT_SUCCESS : EXIT_FAILURE;
}
