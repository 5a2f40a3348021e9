#include "launcher/frontend/frontend.h"

#include "bootstrap/agent_contact.h"
#include "bootstrap/bootstrap.h"
#include "bootstrap/spawn_protocol.h"
#include "launcher/agent/agent.h"
#include "launcher/common/job.h"
#include "launcher/common/report.h"
#include "launcher/common/subprocess.h"
#include "launcher/frontend/barrier.h"
#include "launcher/frontend/check_reports.h"
#include "launcher/frontend/crash_reports.h"
#include "launcher/frontend/deadlock_notices.h"
#include "launcher/frontend/early_profile.h"
#include "launcher/frontend/failure_detector.h"
#include "launcher/frontend/rank_warnings.h"
#include "launcher/frontend/slot_server.h"
#include "launcher/frontend/spawned_job.h"
#include "launcher/frontend/stack_query.h"
#include "launcher/frontend/status_query.h"
#include "launcher/frontend/tool_clients.h"
#include "launcher/iof/output_writer.h"
#include "launcher/iof/stdin.h"
#include "launcher/iof/stdin_sharing.h"
#include "launcher/tree/route.h"

#include <assert.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

enum { NO_RANK = -1 };

/* timeout(1) sends its signal twice at once, which must not count as a second Ctrl-C. */
enum { REPEAT_AFTER = 250 * MILLISECOND };

static int exit_status;
static int time_limit;
static bool failed;          /* the exit status is decided, and its reason has been given */
static bool ending;          /* the ranks have been told to stop */
static bool may_drop_output; /* the user wants an end, even if output is lost */
static bool grace_is_over;   /* the ranks have been killed */
static int interruption;     /* the signal that ends the job, if one does */
static int64_t interrupted_at;
static int clean_exits;
static int first_to_end = NO_RANK;
static bool first_to_end_used_mpi;

/* Peers may notice a death, and fail, before its cause is known. They are not the ones to name. */
static int first_disconnected = NO_RANK;

static void kill_ranks(struct event_timer *timer)
{
    event_timer_stop(&main_loop, timer);
    grace_is_over = true;
    route_to_agents(LAUNCHER_MSG_STOP, SIGKILL);
}

static struct event_timer grace_timer = {.expired = kill_ranks};

static void end_job(int signal_number)
{
    if (ending)
        return;
    ending = true;
    crash_reports_defer();
    event_timer_start(&main_loop, &grace_timer, (int64_t)job.options.kill_grace * SECOND);
    route_to_agents(LAUNCHER_MSG_STOP, signal_number);
}

/* True for the first failure, which is the one to explain. */
static bool record_failure(int status)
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
    return first_disconnected != NO_RANK && first_disconnected != rank;
}

/* Before they are told to stop. */
static void report_where_ranks_are(void)
{
    tool_clients_refuse();
    status_query_start_final();
    stack_query_start_final();
}

static void serve_tools(void)
{
    status_query_serve_clients();
    stack_query_serve_clients();
}

static const char *advice_for(int rank, struct rank_exit how)
{
    int wait_status = how.wait_status;
    if (crash_reports_have(rank))
        return "its stack is below";
    if (!WIFSIGNALED(wait_status))
        return "see its output for the cause";
    if (WTERMSIG(wait_status) == SIGKILL)
        return "if nobody killed it, check whether its host ran out of memory";
    if (signal_asks_to_end(WTERMSIG(wait_status)) && WTERMSIG(wait_status) != SIGQUIT)
        return "see who sent it, as a scheduler does if the job is cancelled or out of time";
    /* Only the thread that started MPI has a stack for the handler of an overflow. */
    if (WTERMSIG(wait_status) == SIGSEGV && how.phase == RANK_PHASE_ACTIVE)
        return "a debugger or a core file (ulimit -c) shows where; if it has threads, try larger "
               "stacks (OMP_STACKSIZE)";
    return "a debugger or a core file (ulimit -c) shows where";
}

/* A barrier that a rank has not entered before it ended would keep the others for ever. */
static void check_barrier(void)
{
    if (!frontend_barrier_has_waiters() || first_to_end == NO_RANK || ending ||
        first_disconnected != NO_RANK)
        return;
    launcher_report_failure(
        EXIT_FAILURE,
        "rank %d on %s exited %s, while other ranks wait for it; every rank must "
        "initialise and finalize MPI",
        first_to_end, job_host_name_of(first_to_end),
        first_to_end_used_mpi ? "after MPI_Finalize" : "without calling MPI_Init");
}

static void rank_ended(int rank, struct rank_exit how)
{
    const char *host = job_host_name_of(rank);
    int status = subprocess_exit_status(how.wait_status);
    clean_exits += status == 0 && how.phase != RANK_PHASE_ACTIVE;
    if (ending) {
        if (status != 0)
            record_failure(status);
    } else if (follows_a_death(rank) || failure_detector_rank_exited(rank, how)) {
        return;
    } else if (status == 0 && how.phase == RANK_PHASE_ACTIVE) {
        launcher_report_failure(
            EXIT_FAILURE,
            "rank %d on %s ended without calling MPI_Finalize; call it before the "
            "program exits, or MPI_Abort to end the job",
            rank, host);
    } else if (status != 0 && (WIFSIGNALED(how.wait_status) || how.phase != RANK_PHASE_FINALIZED)) {
        launcher_report_failure(status, "rank %d on %s %s%s; %s", rank, host,
                                subprocess_describe_status(how.wait_status),
                                how.phase == RANK_PHASE_ACTIVE ? " before MPI_Finalize" : "",
                                advice_for(rank, how));
    } else if (status != 0 && exit_status == 0) {
        /* The others need nothing more from it, and may be writing their results. */
        exit_status = status;
        launcher_report("rank %d on %s %s", rank, host,
                        subprocess_describe_status(how.wait_status));
    }
    if (first_to_end == NO_RANK) {
        first_to_end = rank;
        first_to_end_used_mpi = how.phase != RANK_PHASE_UNINITIALIZED;
    }
    check_barrier();
}

static bool handle_exits(const struct launcher_message *message)
{
    struct rank_exit how;
    if (message->size % sizeof how != 0)
        return false;
    for (size_t done = 0; done < message->size; done += sizeof how) {
        memcpy(&how, message->body + done, sizeof how);
        if (how.rank < 0 || how.rank >= job.options.size)
            return false;
        output_writer_rank_ended(how.rank);
        slot_server_rank_ended(how.rank);
        rank_ended(how.rank, how);
        if (!ending)
            deadlock_notices_rank_exited(how.rank);
    }
    return true;
}

static bool handle_barrier_state(const struct launcher_message *message)
{
    bool valid = frontend_barrier_set_state(message);
    check_barrier();
    return valid;
}

static bool handle_failure(const struct launcher_message *message)
{
    int32_t status;
    if (message->size < sizeof status)
        return false;
    memcpy(&status, message->body, sizeof status);
    if (record_failure(status))
        launcher_report("%.*s", (int)(message->size - sizeof status),
                        message->body + sizeof status);
    end_job(SIGTERM);
    return true;
}

/* The agent passes it on. The scheduler decides how long the ranks then have. */
static bool handle_scheduler_signal(const struct launcher_message *message)
{
    static bool is_reported;
    int32_t number;
    if (!launcher_message_read(message, &number, sizeof number) || !signal_asks_to_end(number))
        return false;
    if (!is_reported && !ending) {
        launcher_report("the job got SIG%s, probably from the scheduler", signal_name(number));
        report_where_ranks_are();
    }
    return is_reported = true;
}

static bool handle_rank_message(const struct launcher_message *message)
{
    int rank = message->from;
    int32_t status;
    if (message->type == LAUNCHER_MSG_STATUS_REPLY)
        return status_query_receive(message);
    if (message->type == LAUNCHER_MSG_PROFILE_PART)
        return early_profile_receive(message);
    if (message->type == LAUNCHER_MSG_STACK_REPLY)
        return stack_query_receive(message);
    if (message->type == LAUNCHER_MSG_SLOTS)
        return slot_server_receive(message);
    if (message->type == LAUNCHER_MSG_STDIN_REQUEST) {
        stdin_handle_request();
    } else if (message->type == LAUNCHER_MSG_CRASH_REPORT) {
        crash_reports_receive(message);
    } else if (message->type == LAUNCHER_MSG_DISCONNECTED) {
        if (first_disconnected == NO_RANK && !job.options.fault_tolerant)
            first_disconnected = rank;
    } else if (message->type == LAUNCHER_MSG_DEADLOCK) {
        if (!follows_a_death(rank))
            launcher_report_failure(EXIT_FAILURE, "ending the job because of the deadlock above");
    } else if (message->type == LAUNCHER_MSG_RELAY_TO_ALL) {
        route_send(LAUNCHER_MSG_RELAY, rank, PARTY_AGENTS, message->body, message->size);
    } else if (message->type == LAUNCHER_MSG_EXIT_LIST_QUERY) {
        return deadlock_notices_receive(message);
    } else if (message->type == LAUNCHER_MSG_ABORT &&
               launcher_message_read(message, &status, sizeof status)) {
        if (!follows_a_death(rank))
            launcher_report_failure(status, "rank %d on %s aborted the job with status %d", rank,
                                    job_host_name_of(rank), status);
    } else {
        return false;
    }
    return true;
}

bool frontend_receive(const struct launcher_message *message)
{
    assert(job.host == 0);
    if (message->type == LAUNCHER_MSG_STDOUT || message->type == LAUNCHER_MSG_STDERR) {
        output_writer_write(message);
        return true;
    }
    if (message->type == LAUNCHER_MSG_ADDRESSES) {
        frontend_barrier_add_addresses(message);
        return true;
    }
    if (message->type == LAUNCHER_MSG_PMI_VALUES) {
        frontend_barrier_add_pmi_values(message);
        return true;
    }
    if (message->type == LAUNCHER_MSG_BARRIER_STATE)
        return handle_barrier_state(message);
    if (message->type == LAUNCHER_MSG_EXITED)
        return handle_exits(message);
    if (message->type == LAUNCHER_MSG_CHECK_REPORT)
        return check_reports_receive(message);
    if (message->type == LAUNCHER_MSG_WARNING)
        return rank_warnings_receive(message);
    if (message->type == LAUNCHER_MSG_FAILURE)
        return handle_failure(message);
    if (message->type == LAUNCHER_MSG_SIGNAL)
        return handle_scheduler_signal(message);
    if (message->type == LAUNCHER_MSG_UNREACHABLE || message->type == LAUNCHER_MSG_HOSTS_LOST)
        return ending || failure_detector_receive(message);
    return message->from >= 0 && handle_rank_message(message);
}

void frontend_output_failed(int cause)
{
    route_to_agents(LAUNCHER_MSG_SIGNAL_SPAWNED, SIGTERM);
    if (cause == EPIPE) { /* the reader has seen enough, as head(1) does */
        record_failure(EXIT_SIGNAL_BASE + SIGPIPE);
        end_job(SIGTERM);
    } else {
        launcher_report_failure(EXIT_FAILURE,
                                "cannot write the job's output (%s); send it somewhere else",
                                strerror(cause));
    }
}

/* The ranks decide the exit status, as they may catch the signal and end in good order. */
static void interrupt(int number)
{
    may_drop_output = true;
    route_to_agents(LAUNCHER_MSG_SIGNAL_SPAWNED, number);
    if (!ending) {
        interruption = number;
        interrupted_at = clock_now();
        launcher_report("got SIG%s, and passed it on; ranks that still run in %d s will be killed",
                        signal_name(number), job.options.kill_grace);
        report_where_ranks_are();
        end_job(number);
    } else if (clock_now() - interrupted_at > REPEAT_AFTER) {
        kill_ranks(&grace_timer);
    }
}

static void signalled(int number)
{
    if (signal_asks_to_end(number)) {
        interrupt(number);
        return;
    }
    route_to_agents(LAUNCHER_MSG_SIGNAL, number);
    if (number == SIGTSTP)
        raise(SIGSTOP);
}

static void timed_out(struct event_timer *timer)
{
    (void)timer;
    may_drop_output = true;
    route_to_agents(LAUNCHER_MSG_SIGNAL_SPAWNED, SIGTERM);
    if (!ending)
        report_where_ranks_are();
    launcher_report_failure(
        EXIT_TIMEOUT,
        "the job timed out after %d s; allow it more with --timeout or MPIEXEC_TIMEOUT",
        time_limit);
}

int frontend_run(int time_limit_seconds)
{
    static struct event_timer time_limit_timer = {.expired = timed_out};
    bool spawned = getenv(PARENT_VARIABLE);
    spawned_job_start();
    time_limit = time_limit_seconds;
    if (time_limit > 0)
        event_timer_start(&main_loop, &time_limit_timer, (int64_t)time_limit * SECOND);
    output_writer_start();
    agent_start(signalled);
    stdin_sharing_offer();
    tool_clients_listen(serve_tools);
    for (output_writer_flush(); !agent_done(); output_writer_flush())
        main_loop_run_once();
    output_writer_release_deferred();
    status_query_finish();
    stack_query_finish();
    crash_reports_flush();
    agent_finish();
    output_writer_flush(); /* why the job ended must not wait for a slow file system */
    early_profile_write();
    if (check_reports_summarize() && exit_status == 0)
        exit_status = EXIT_CHECK_FAILED;
    while (!output_writer_flush() && !(may_drop_output && grace_is_over))
        main_loop_run_once();
    bool output_lost = !output_writer_flush();
    output_writer_abandon();
    if (interruption && (output_lost || clean_exits < job.options.size))
        record_failure(EXIT_SIGNAL_BASE + interruption);
    if (exit_status == 0)
        exit_status = failure_detector_exit_status();
    /* Parents take any other status for a failure that must end their own job. */
    return spawned && !failed ? EXIT_SUCCESS : exit_status;
}
