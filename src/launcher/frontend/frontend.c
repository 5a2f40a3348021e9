#include "launcher/frontend/frontend.h"

#include "bootstrap/agent_contact.h"
#include "bootstrap/bootstrap.h"
#include "launcher/agent/agent.h"
#include "launcher/agent/pmi_store.h"
#include "launcher/common/job.h"
#include "launcher/common/process.h"
#include "launcher/frontend/check_reports.h"
#include "launcher/frontend/deadlock_notices.h"
#include "launcher/frontend/failure_detector.h"
#include "launcher/frontend/spawned_job.h"
#include "launcher/frontend/status_query.h"
#include "launcher/iof/output_writer.h"
#include "launcher/iof/stdin.h"
#include "launcher/tree/route.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

enum { NOBODY = -1 };

/* timeout(1) sends its signal twice at once, which is not the user insisting. */
enum { REPEAT_AFTER = 250 * MILLISECOND };

static int exit_status;
static int time_limit;
static bool failed;        /* the exit status is settled, and its reason has been given */
static bool ending;        /* the ranks have been told to stop */
static bool impatient;     /* the user wants an end, even if output is lost */
static bool grace_is_over; /* the ranks have been killed */
static int interruption;   /* the signal that ends the job, if one does */
static int64_t interrupted_at;
static int ended_well;
static int in_barrier, excused;
static int first_to_end = NOBODY;
static bool first_to_end_used_mpi;

/* Peers may notice a death, and fail, before its cause is known. They are not the ones to name. */
static int first_to_vanish = NOBODY;

static void kill_ranks(struct event_timer *timer)
{
    event_timer_stop(&main_loop, timer);
    grace_is_over = true;
    route_to_agents(MESSAGE_STOP, SIGKILL);
}

static struct event_timer grace_timer = {.expired = kill_ranks};

static void end_job(int signal_number)
{
    if (ending)
        return;
    ending = true;
    event_timer_start(&main_loop, &grace_timer, (int64_t)job.options.kill_grace * SECOND);
    route_to_agents(MESSAGE_STOP, signal_number);
}

/* True for the first failure, which is the one to explain. */
static bool settle(int status)
{
    if (failed)
        return false;
    failed = true;
    if (exit_status == 0)
        exit_status = status;
    return true;
}

static bool follows_a_death(int rank)
{
    return first_to_vanish != NOBODY && first_to_vanish != rank;
}

static const char *advice_for(int wait_status)
{
    if (!WIFSIGNALED(wait_status))
        return "see its output for the cause";
    if (WTERMSIG(wait_status) == SIGKILL)
        return "if nobody killed it, check whether its host ran out of memory";
    return "a debugger or a core file (ulimit -c) shows where";
}

/* A barrier that a rank has not entered before it ended would keep the others for ever. */
static void check_barrier(void)
{
    if (in_barrier == 0 || first_to_end == NOBODY || ending || first_to_vanish != NOBODY)
        return;
    report_failure(EXIT_FAILURE,
                   "rank %d on %s exited %s, while other ranks wait for it; every rank must "
                   "initialise and finalize MPI",
                   first_to_end, job_host_name_of(first_to_end),
                   first_to_end_used_mpi ? "after MPI_Finalize" : "without calling MPI_Init");
}

/* Who has entered the barrier, by rank. */
static bool *entrants(void)
{
    static bool *table;
    if (!table)
        table = allocate(job.options.size, sizeof *table);
    return table;
}

static void open_barrier_if_full(void)
{
    if (in_barrier + excused < job.options.size)
        return;
    in_barrier = 0;
    memset(entrants(), 0, job.options.size * sizeof(bool));
    pmi_store_spread();
    route_send(MESSAGE_BARRIER_PASSED, PARTY_LAUNCHER, PARTY_AGENTS, NULL, 0);
}

static void enter_barrier(int rank)
{
    entrants()[rank] = true;
    in_barrier++;
    open_barrier_if_full();
    check_barrier();
}

void launcher_excuse(int rank)
{
    in_barrier -= entrants()[rank];
    excused++;
    open_barrier_if_full();
}

static void rank_ended(int rank, struct ending how)
{
    const char *host = job_host_name_of(rank);
    int status = process_exit_status(how.wait_status);
    ended_well += status == 0 && how.phase != PHASE_ACTIVE;
    if (ending) {
        if (status != 0)
            settle(status);
    } else if (follows_a_death(rank) || losses_note_ending(rank, how)) {
        return;
    } else if (status == 0 && how.phase == PHASE_ACTIVE) {
        report_failure(EXIT_FAILURE,
                       "rank %d on %s ended without calling MPI_Finalize; call it before the "
                       "program exits, or MPI_Abort to end the job",
                       rank, host);
    } else if (status != 0 && (WIFSIGNALED(how.wait_status) || how.phase != PHASE_FINALIZED)) {
        report_failure(
            status, "rank %d on %s %s%s; %s", rank, host, process_describe(how.wait_status),
            how.phase == PHASE_ACTIVE ? " before MPI_Finalize" : "", advice_for(how.wait_status));
    } else if (status != 0 && exit_status == 0) {
        /* The others need nothing more from it, and may be writing their results. */
        exit_status = status;
        report("rank %d on %s %s", rank, host, process_describe(how.wait_status));
    }
    if (first_to_end == NOBODY) {
        first_to_end = rank;
        first_to_end_used_mpi = how.phase != PHASE_OUTSIDE;
    }
    check_barrier();
}

static bool take_failure(const struct message *message)
{
    int32_t status;
    if (message->size < sizeof status)
        return false;
    memcpy(&status, message->body, sizeof status);
    if (settle(status))
        report("%.*s", (int)(message->size - sizeof status), message->body + sizeof status);
    end_job(SIGTERM);
    return true;
}

static bool take_news_of_rank(const struct message *message)
{
    int rank = message->from;
    struct ending how;
    int32_t status;
    if (message->type == MESSAGE_SIGHTING)
        return census_receive(message);
    if (message->type == MESSAGE_BARRIER) {
        enter_barrier(rank);
    } else if (message->type == MESSAGE_INPUT_WANTED) {
        input_wanted();
    } else if (message->type == MESSAGE_VANISHED) {
        if (first_to_vanish == NOBODY && !job.options.fault_tolerant)
            first_to_vanish = rank;
    } else if (message->type == MESSAGE_ENDED && message_read(message, &how, sizeof how)) {
        console_rank_ended(rank);
        rank_ended(rank, how);
        if (!ending)
            notices_note_exit(rank);
    } else if (message->type == MESSAGE_PMI_VALUES) {
        pmi_store_collect(message);
    } else if (message->type == MESSAGE_DEADLOCK) {
        if (!follows_a_death(rank))
            report_failure(EXIT_FAILURE, "ending the job because of the deadlock above");
    } else if (message->type == MESSAGE_RELAY) {
        return notices_take_request(message);
    } else if (message->type == MESSAGE_ABORT && message_read(message, &status, sizeof status)) {
        if (!follows_a_death(rank))
            report_failure(status, "rank %d on %s aborted the job with status %d", rank,
                           job_host_name_of(rank), status);
    } else {
        return false;
    }
    return true;
}

bool launcher_receive(const struct message *message)
{
    if (message->type == MESSAGE_STDOUT || message->type == MESSAGE_STDERR) {
        console_write(message);
        return true;
    }
    if (message->type == MESSAGE_FINDING)
        return findings_take(message);
    if (message->type == MESSAGE_FAILURE)
        return take_failure(message);
    if (message->type == MESSAGE_UNREACHABLE || message->type == MESSAGE_HOSTS_LOST)
        return ending || losses_receive(message);
    return message->from >= 0 && take_news_of_rank(message);
}

void launcher_output_failed(int cause)
{
    route_to_agents(MESSAGE_END_OFFSPRING, SIGTERM);
    if (cause == EPIPE) { /* the reader has seen enough, as head(1) does */
        settle(STATUS_SIGNAL_BASE + SIGPIPE);
        end_job(SIGTERM);
    } else {
        report_failure(EXIT_FAILURE, "cannot write the job's output (%s); send it somewhere else",
                       strerror(cause));
    }
}

/* The ranks decide the exit status, as they may catch the signal and end in good order. */
static void interrupt(int number)
{
    impatient = true;
    route_to_agents(MESSAGE_END_OFFSPRING, number);
    if (!ending) {
        interruption = number;
        interrupted_at = clock_now();
        report("got SIG%s, and passed it on; ranks that still run in %d s will be killed",
               sigabbrev_np(number), job.options.kill_grace);
        census_take_last();
        end_job(number);
    } else if (clock_now() - interrupted_at > REPEAT_AFTER) {
        kill_ranks(&grace_timer);
    }
}

static void signalled(int number)
{
    if (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT) {
        interrupt(number);
        return;
    }
    route_to_agents(MESSAGE_SIGNAL, number);
    if (number == SIGTSTP)
        raise(SIGSTOP);
}

static void time_is_up(struct event_timer *timer)
{
    (void)timer;
    impatient = true;
    route_to_agents(MESSAGE_END_OFFSPRING, SIGTERM);
    if (!ending)
        census_take_last();
    report_failure(STATUS_TIMEOUT,
                   "the job timed out after %d s; allow it more with --timeout or MPIEXEC_TIMEOUT",
                   time_limit);
}

int launcher_run(int time_limit_seconds)
{
    static struct event_timer time_limit_timer = {.expired = time_is_up};
    bool spawned = getenv(PARENT_VARIABLE);
    spawned_start();
    time_limit = time_limit_seconds;
    if (time_limit > 0)
        event_timer_start(&main_loop, &time_limit_timer, (int64_t)time_limit * SECOND);
    console_start();
    agent_start(signalled);
    census_open();
    for (console_flush(); !agent_done(); console_flush())
        loop_turn();
    console_release();
    census_close();
    agent_finish();
    if (findings_conclude() && exit_status == 0)
        exit_status = STATUS_OF_FINDINGS;
    while (!console_flush() && !(impatient && grace_is_over))
        loop_turn();
    bool output_lost = !console_flush();
    console_abandon();
    if (interruption && (output_lost || ended_well < job.options.size))
        settle(STATUS_SIGNAL_BASE + interruption);
    if (exit_status == 0)
        exit_status = losses_exit_status();
    /* Parents take any other status for a failure that must end their own job. */
    return spawned && !failed ? EXIT_SUCCESS : exit_status;
}
