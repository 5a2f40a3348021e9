#include "launcher/agent/ranks.h"

#include "launcher/agent/apptainer.h"
#include "launcher/agent/binding.h"
#include "launcher/agent/exit_reports.h"
#include "launcher/agent/kill_on_close.h"
#include "launcher/agent/leftovers.h"
#include "launcher/agent/pmi_server.h"
#include "launcher/agent/profile_records.h"
#include "launcher/agent/rank_environment.h"
#include "launcher/agent/rank_server.h"
#include "launcher/agent/spawned_launchers.h"
#include "launcher/common/job.h"
#include "launcher/common/report.h"
#include "launcher/common/subprocess.h"
#include "launcher/iof/stdin.h"
#include "launcher/tree/route.h"
#include "loader/audit_environment.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DESCRIPTORS_PER_RANK = 5, SPARE_DESCRIPTORS = 32 };

/* How long a wrapper gets to follow its MPI program, and a rank's children to finish writing. */
enum { WRAPPER_GRACE = SECOND, OUTPUT_GRACE = SECOND };

static void close_output(struct event_timer *timer);

struct local_ranks ranks;
static int running;
static bool stopping, awaits_leftovers;
static struct event_timer output_deadline = {.expired = close_output};

static const char *host_name(void)
{
    return job.hosts.items[job.host];
}

static int compare_numbers(const void *number, const void *rank)
{
    int wanted = *(const int *)number, found = ((const struct local_rank *)rank)->number;
    return (wanted > found) - (wanted < found);
}

struct local_rank *ranks_find(int number)
{
    return bsearch(&number, ranks.items, ranks.count, sizeof *ranks.items, compare_numbers);
}

void rank_drain_output(struct local_rank *rank)
{
    output_reader_drain(&rank->output);
    output_reader_drain(&rank->errors);
}

static void report_exit(struct local_rank *rank, int wait_status)
{
    event_timer_stop(&main_loop, &rank->wrapper_timer);
    rank_drain_output(rank);
    if (rank->reported)
        return;
    rank->reported = true;
    if (rank->pmi.is_expected && rank->phase == RANK_PHASE_UNINITIALIZED && wait_status == 0 &&
        !stopping)
        launcher_report_failure(
            EXIT_FAILURE,
            "rank %d on %s has an MPI of its own, which never joined this job, so it ran "
            "alone; start it with that MPI's launcher, or link it to a shared libmpi",
            rank->number, host_name());
    if (rank->pmi.was_used && subprocess_exit_status(wait_status) == EXIT_SIGNAL_BASE + SIGPIPE)
        launcher_report(
            "rank %d on %s has an MPI of its own, which closes the connection to mpiexec when "
            "it finalizes; give each further MPI program an mpiexec of its own",
            rank->number, host_name());
    exit_reports_add((struct rank_exit){rank->number, wait_status, rank->phase});
    profile_records_send(rank);
}

static void wrapper_timed_out(struct event_timer *timer)
{
    report_exit(CONTAINER_OF(timer, struct local_rank, wrapper_timer), 0);
}

void rank_program_lost(struct local_rank *rank)
{
    if (rank->reported)
        return;
    route_send(LAUNCHER_MSG_DISCONNECTED, rank->number, PARTY_FRONTEND, NULL, 0);
    rank->wrapper_timer.expired = wrapper_timed_out;
    event_timer_start(&main_loop, &rank->wrapper_timer, WRAPPER_GRACE);
}

void rank_refuse_second_program(const struct local_rank *rank)
{
    launcher_report_failure(
        EXIT_FAILURE,
        "rank %d on %s runs two MPI programs at once, and only one can be that rank; "
        "run them one after the other, or give one an mpiexec of its own",
        rank->number, host_name());
}

static void list_ranks(void)
{
    int count = 0;
    for (int number = 0; number < job.options.size; number++)
        count += job.host_of[number] == job.host;
    ranks.items = xcalloc(count, sizeof *ranks.items);
    for (int number = 0; number < job.options.size; number++)
        if (job.host_of[number] == job.host)
            ranks.items[ranks.count++] =
                (struct local_rank){.number = number,
                                    .output = {.type = LAUNCHER_MSG_STDOUT, .rank = number},
                                    .errors = {.type = LAUNCHER_MSG_STDERR, .rank = number}};
}

/* What an application's ranks on this host have in common. */
struct local_program {
    const struct job_application *application;
    char *path;
    enum private_mpi private_mpi;
    bool wants_terminal;
    struct string_list environment;
};

static void program_clear(struct local_program *program)
{
    free(program->path);
    string_list_clear(&program->environment);
    *program = (struct local_program){0};
}

/* Python buffers in blocks what is no terminal, and may load the library late or never. */
static bool is_python(const char *path)
{
    char start[128] = "";
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file >= 0 && read(file, start, sizeof start - 1) > 0)
        start[strcspn(start, "\n")] = '\0';
    if (file >= 0)
        close(file);
    return text_starts_with(start, "#!") ? strstr(start, "python") != NULL
                                         : text_starts_with(basename(path), "python");
}

static bool program_prepare(struct local_program *program,
                            const struct job_application *application)
{
    const char *name = application->arguments.items[0];
    program_clear(program);
    program->application = application;
    char *inside = xasprintf("%s/.", application->directory);
    int cause = access(inside, X_OK) == 0 ? 0 : errno;
    free(inside);
    if ((errno = cause)) {
        launcher_report_failure(
            EXIT_FAILURE,
            "cannot enter the directory %s on %s (%m); create it, or name another with "
            "-wdir",
            application->directory, host_name());
        return false;
    }
    program->environment = rank_environment_create(application);
    const char *search_path = environment_lookup(program->environment.items, "PATH");
    search_path = search_path ? search_path : getenv("PATH");
    char *folders =
        xasprintf("%s:%s", application->search_path, search_path ? search_path : "/usr/bin:/bin");
    program->path = subprocess_find_program(name, folders, application->directory);
    free(folders);
    if (!program->path) {
        launcher_report_failure(
            EXIT_NOT_FOUND,
            "cannot find the program %s on %s; check its name, PATH and the directory %s", name,
            host_name(), application->directory);
        return false;
    }
    program->wants_terminal = job.options.terminal || is_python(program->path);
    if (!rank_environment_load_weft(&program->environment, program->path, &program->private_mpi))
        return false;
    bool would_run_alone = program->private_mpi == PRIVATE_MPI_OPEN_MPI && job.options.size > 1;
    if (would_run_alone)
        launcher_report_failure(
            EXIT_CANNOT_RUN,
            "%s on %s has an Open MPI of its own, so each rank would run alone; start "
            "it with that Open MPI's mpirun, or link it to libmpi.so.40",
            name, host_name());
    return !would_run_alone;
}

static bool start_rank(struct local_rank *rank, struct local_program *program)
{
    int local_rank = (int)(rank - ranks.items);
    rank_environment_set_rank(&program->environment, rank->number, local_rank, ranks.count);
    struct string_list extended = {0};
    if (apptainer_is_command(program->path))
        extended = apptainer_environment(&program->environment, program->path,
                                         &program->application->arguments);
    struct subprocess_spec spec = {.path = program->path,
                                   .arguments = program->application->arguments.items,
                                   .environment =
                                       extended.items ? extended.items : program->environment.items,
                                   .directory = program->application->directory,
                                   .streams = {-1, -1, -1},
                                   .cpus = binding_of(local_rank),
                                   .kill_with_agent = rank_server_contact(rank->number).agent,
                                   .orphan_signal = SIGKILL};
    int *streams = spec.streams;
    pid_t process = -1;
    if ((streams[0] = stdin_open(rank->number)) >= 0 &&
        (streams[1] = output_reader_open(&rank->output, program->wants_terminal)) >= 0 &&
        (streams[2] = job.options.merges_errors ? fcntl(streams[1], F_DUPFD_CLOEXEC, 0)
                                                : output_reader_open(&rank->errors, false)) >= 0 &&
        (spec.inherited = pmi_server_open(rank)) >= 0)
        process = subprocess_start(&spec);
    if (process < 0)
        launcher_report_failure(
            EXIT_CANNOT_RUN, "cannot run %s as rank %d on %s (%m); %s", spec.arguments[0],
            rank->number, host_name(),
            errno == EAGAIN || errno == ENOMEM || errno == EMFILE || errno == ENFILE
                ? "raise the limits (ulimit -a), or run fewer ranks on this host"
                : "check that it is executable, and that its interpreter exists");
    string_list_clear(&extended);
    if (spec.inherited > 0)
        close(spec.inherited);
    for (int i = 0; i < 3 && streams[i] >= 0; i++)
        close(streams[i]);
    if (process < 0)
        return false;
    rank->process = rank->group = process;
    rank->pmi.is_expected = program->private_mpi != PRIVATE_MPI_NONE && job.options.size > 1;
    kill_on_close_accept();
    running++;
    return true;
}

static bool has_enough_descriptors(void)
{
    size_t needed = (size_t)ranks.count * DESCRIPTORS_PER_RANK + SPARE_DESCRIPTORS;
    if (needed > subprocess_descriptor_limit())
        launcher_report_failure(
            EXIT_FAILURE,
            "%d ranks on %s need %zu open files, and the hard limit is %zu; raise it "
            "(ulimit -Hn), or run fewer ranks on this host",
            ranks.count, host_name(), needed, subprocess_descriptor_limit());
    return needed <= subprocess_descriptor_limit();
}

void ranks_start(void)
{
    list_ranks();
    if (ranks.count == 0 || stopping || !has_enough_descriptors() || !binding_choose())
        return;
    rank_server_open();
    struct local_program program = {0};
    for (struct local_rank *rank = ranks.items; rank < ranks.items + ranks.count; rank++) {
        const struct job_application *application =
            &job.applications[job_application_of(rank->number)];
        if (application != program.application && !program_prepare(&program, application))
            break;
        if (!start_rank(rank, &program))
            break;
        if (job.options.explains_size)
            launcher_report("starting one rank, as no count is given; ask for more with -n");
        if (job.options.verbose)
            launcher_report("rank %d runs on %s as process %d, %s", rank->number, host_name(),
                            rank->process, binding_describe((int)(rank - ranks.items)));
    }
    program_clear(&program);
}

void rank_signal(const struct local_rank *rank, int number)
{
    if (rank->process > 0 && kill(-rank->process, number) != 0)
        kill(rank->process, number); /* it has left its group */
}

void ranks_signal(int number)
{
    for (int i = 0; i < ranks.count; i++)
        rank_signal(&ranks.items[i], number);
    spawned_launchers_signal(number);
}

void ranks_stop(int number)
{
    stopping = true;
    leftovers_stop_ranks(number); /* a spawned job that has disconnected goes on */
    ranks_signal(SIGCONT);
}

static void close_output(struct event_timer *timer)
{
    if (spawned_launchers_are_running() ||
        (output_readers_are_paused(PAUSE_FOR_WRITER | PAUSE_FOR_CHANNEL) && !stopping)) {
        event_timer_start(&main_loop, timer, OUTPUT_GRACE);
        return;
    }
    for (int i = 0; i < ranks.count; i++) {
        output_reader_close(&ranks.items[i].output);
        output_reader_close(&ranks.items[i].errors);
    }
}

static void leftovers_gone(void)
{
    awaits_leftovers = false;
    event_timer_start(&main_loop, &output_deadline, OUTPUT_GRACE);
}

/* Ranks are in the background, so one that was stopped for using the terminal would stay so. */
void ranks_stopped(pid_t process, int number)
{
    for (const struct local_rank *rank = ranks.items; rank < ranks.items + ranks.count; rank++)
        if (rank->process == process && (number == SIGTTIN || number == SIGTTOU))
            launcher_report_failure(
                EXIT_SIGNAL_BASE + number,
                "rank %d on %s is stopped because it uses the terminal; give it input "
                "through a file, or through rank 0's standard input",
                rank->number, job.hosts.items[job.host]);
}

bool ranks_reaped(pid_t process, int wait_status)
{
    for (struct local_rank *rank = ranks.items; rank < ranks.items + ranks.count; rank++) {
        if (rank->process != process)
            continue;
        rank->process = 0;
        channel_drain(&rank->channel);
        pmi_server_drain(rank);
        if (job.options.fault_tolerant && rank->channel.open && rank->phase == RANK_PHASE_ACTIVE) {
            /* Only a wrapper has ended, but the others will take the rank for dead. */
            kill(-process, SIGKILL);
            channel_close(&rank->channel);
        }
        report_exit(rank, wait_status);
        if (--running == 0) {
            awaits_leftovers = true;
            leftovers_await(leftovers_gone);
        }
        return true;
    }
    return false;
}

bool ranks_done(void)
{
    for (int i = 0; running == 0 && i < ranks.count; i++)
        if (output_reader_is_open(&ranks.items[i].output) ||
            output_reader_is_open(&ranks.items[i].errors))
            return false;
    return running == 0 && !awaits_leftovers && !spawned_launchers_are_running();
}

void ranks_kill_all(void)
{
    ranks_signal(SIGKILL);
    for (int i = 0; i < ranks.count; i++)
        if (ranks.items[i].process > 0)
            waitpid(ranks.items[i].process, NULL, 0);
    leftovers_kill_all();
}
