#include "launcher/agent/ranks.h"

#include "launcher/agent/binding.h"
#include "launcher/agent/environment.h"
#include "launcher/agent/kill_on_close.h"
#include "launcher/agent/leftovers.h"
#include "launcher/agent/pmi_server.h"
#include "launcher/agent/rank_server.h"
#include "launcher/agent/spawned_launchers.h"
#include "launcher/common/job.h"
#include "launcher/common/process.h"
#include "launcher/iof/stdin.h"
#include "launcher/tree/route.h"
#include "loader/environment.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DESCRIPTORS_PER_RANK = 5, SPARE_DESCRIPTORS = 32 };

/* How long a wrapper gets to follow its MPI program, and a rank's children to finish writing. */
enum { WRAPPER_GRACE = SECOND, OUTPUT_GRACE = SECOND };

static void close_output(struct event_timer *timer);

struct ranks ranks;
static int running;
static bool stopping, awaits_leftovers;
static struct event_timer output_deadline = {.expired = close_output};

static const char *host_name(void)
{
    return job.hosts.items[job.host];
}

static int compare_numbers(const void *number, const void *rank)
{
    int wanted = *(const int *)number, found = ((const struct rank *)rank)->number;
    return (wanted > found) - (wanted < found);
}

struct rank *ranks_find(int number)
{
    return bsearch(&number, ranks.items, ranks.count, sizeof *ranks.items, compare_numbers);
}

void rank_drain_output(struct rank *rank)
{
    stream_drain(&rank->output);
    stream_drain(&rank->errors);
}

static void report_ending(struct rank *rank, int wait_status)
{
    event_timer_stop(&main_loop, &rank->vanished);
    rank_drain_output(rank);
    if (rank->reported)
        return;
    rank->reported = true;
    if (rank->pmi.is_expected && rank->phase == PHASE_OUTSIDE && wait_status == 0 && !stopping)
        report_failure(
            EXIT_FAILURE,
            "rank %d on %s has an MPI of its own, which never joined this job, so it ran "
            "alone; start it with that MPI's launcher, or link it to a shared libmpi",
            rank->number, host_name());
    if (rank->pmi.was_used && process_exit_status(wait_status) == STATUS_SIGNAL_BASE + SIGPIPE)
        report("rank %d on %s has an MPI of its own, which closes the connection to mpiexec when "
               "it finalizes; give each further MPI program an mpiexec of its own",
               rank->number, host_name());
    struct ending ending = {wait_status, rank->phase};
    route_send(MESSAGE_ENDED, rank->number, PARTY_LAUNCHER, &ending, sizeof ending);
}

static void wrapper_stayed(struct event_timer *timer)
{
    report_ending(CONTAINER_OF(timer, struct rank, vanished), 0);
}

void rank_vanished(struct rank *rank)
{
    if (rank->reported)
        return;
    route_send(MESSAGE_VANISHED, rank->number, PARTY_LAUNCHER, NULL, 0);
    rank->vanished.expired = wrapper_stayed;
    event_timer_start(&main_loop, &rank->vanished, WRAPPER_GRACE);
}

void rank_refuse_second_program(const struct rank *rank)
{
    report_failure(EXIT_FAILURE,
                   "rank %d on %s runs two MPI programs at once, and only one can be that rank; "
                   "run them one after the other, or give one an mpiexec of its own",
                   rank->number, host_name());
}

static void list_ranks(void)
{
    int count = 0;
    for (int number = 0; number < job.options.size; number++)
        count += job.host_of[number] == job.host;
    ranks.items = allocate(count, sizeof *ranks.items);
    for (int number = 0; number < job.options.size; number++)
        if (job.host_of[number] == job.host)
            ranks.items[ranks.count++] =
                (struct rank){.number = number,
                              .output = {.type = MESSAGE_STDOUT, .rank = number},
                              .errors = {.type = MESSAGE_STDERR, .rank = number}};
}

/* What an application's ranks on this host have in common. */
struct program {
    const struct application *application;
    char *path;
    enum kept_mpi kept_mpi;
    bool wants_terminal;
    struct strings environment;
};

static void program_clear(struct program *program)
{
    free(program->path);
    strings_clear(&program->environment);
    *program = (struct program){0};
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

static bool program_prepare(struct program *program, const struct application *application)
{
    const char *name = application->arguments.items[0];
    program_clear(program);
    program->application = application;
    char *inside = text_format("%s/.", application->directory);
    int refusal = access(inside, X_OK) == 0 ? 0 : errno;
    free(inside);
    if ((errno = refusal)) {
        report_failure(EXIT_FAILURE,
                       "cannot enter the directory %s on %s (%m); create it, or name another with "
                       "-wdir",
                       application->directory, host_name());
        return false;
    }
    program->environment = environment_of(application);
    const char *search_path = environment_get(program->environment.items, "PATH");
    program->path =
        process_find(name, search_path ? search_path : getenv("PATH"), application->directory);
    if (!program->path) {
        report_failure(
            STATUS_NOT_FOUND,
            "cannot find the program %s on %s; check its name, PATH and the directory %s", name,
            host_name(), application->directory);
        return false;
    }
    program->wants_terminal = job.options.terminal || is_python(program->path);
    if (!environment_load_weft(&program->environment, program->path, &program->kept_mpi))
        return false;
    bool would_run_alone = program->kept_mpi == KEPT_OPEN_MPI && job.options.size > 1;
    if (would_run_alone)
        report_failure(STATUS_CANNOT_RUN,
                       "%s on %s has an Open MPI of its own, so each rank would run alone; start "
                       "it with that Open MPI's mpirun, or link it to libmpi.so.40",
                       name, host_name());
    return !would_run_alone;
}

static bool start_rank(struct rank *rank, struct program *program)
{
    int local_rank = (int)(rank - ranks.items);
    environment_name_rank(&program->environment, rank->number, local_rank, ranks.count);
    struct process_plan plan = {.path = program->path,
                                .arguments = program->application->arguments.items,
                                .environment = program->environment.items,
                                .directory = program->application->directory,
                                .streams = {-1, -1, -1},
                                .cpus = binding_of(local_rank),
                                .tether = service_contact(rank->number).agent,
                                .orphan_signal = SIGKILL};
    int *streams = plan.streams;
    pid_t process = -1;
    if ((streams[0] = rank->number ? open("/dev/null", O_RDONLY | O_CLOEXEC) : input_open()) >= 0 &&
        (streams[1] = stream_open(&rank->output, program->wants_terminal)) >= 0 &&
        (streams[2] = stream_open(&rank->errors, false)) >= 0 &&
        (plan.inherited = pmi_server_open(rank)) >= 0)
        process = process_start(&plan);
    if (process < 0)
        report_failure(STATUS_CANNOT_RUN, "cannot run %s as rank %d on %s (%m); %s",
                       plan.arguments[0], rank->number, host_name(),
                       errno == EAGAIN || errno == ENOMEM || errno == EMFILE || errno == ENFILE
                           ? "raise the limits (ulimit -a), or run fewer ranks on this host"
                           : "check that it is executable, and that its interpreter exists");
    struct stat input;
    if (rank->number == 0 && fstat(streams[0], &input) == 0)
        ranks.input_inode = input.st_ino;
    if (plan.inherited > 0)
        close(plan.inherited);
    for (int i = 0; i < 3 && streams[i] >= 0; i++)
        close(streams[i]);
    if (process < 0)
        return false;
    rank->process = rank->group = process;
    rank->pmi.is_expected = program->kept_mpi != KEPT_NONE && job.options.size > 1;
    tethers_accept();
    running++;
    return true;
}

static bool has_enough_descriptors(void)
{
    size_t needed = (size_t)ranks.count * DESCRIPTORS_PER_RANK + SPARE_DESCRIPTORS;
    if (needed > process_descriptor_limit())
        report_failure(EXIT_FAILURE,
                       "%d ranks on %s need %zu open files, and the hard limit is %zu; raise it "
                       "(ulimit -Hn), or run fewer ranks on this host",
                       ranks.count, host_name(), needed, process_descriptor_limit());
    return needed <= process_descriptor_limit();
}

void ranks_start(void)
{
    list_ranks();
    if (ranks.count == 0 || stopping || !has_enough_descriptors() || !binding_choose(ranks.count))
        return;
    service_open();
    struct program program = {0};
    for (struct rank *rank = ranks.items; rank < ranks.items + ranks.count; rank++) {
        const struct application *application = &job.applications[job_application_of(rank->number)];
        if (application != program.application && !program_prepare(&program, application))
            break;
        if (!start_rank(rank, &program))
            break;
        if (job.options.verbose)
            report("rank %d runs on %s as process %d, %s", rank->number, host_name(), rank->process,
                   binding_describe((int)(rank - ranks.items)));
    }
    program_clear(&program);
}

void rank_signal(const struct rank *rank, int number)
{
    if (rank->process > 0 && kill(-rank->process, number) != 0)
        kill(rank->process, number); /* it has left its group */
}

void ranks_signal(int number)
{
    for (int i = 0; i < ranks.count; i++)
        rank_signal(&ranks.items[i], number);
    offspring_signal(number);
}

void ranks_stop(int number)
{
    stopping = true;
    leftovers_stop_ranks(number); /* a spawned job that has disconnected goes on */
    ranks_signal(SIGCONT);
}

static void close_output(struct event_timer *timer)
{
    if (offspring_are_running() ||
        (streams_are_held(HOLD_FOR_CONSOLE | HOLD_FOR_LINK) && !stopping)) {
        event_timer_start(&main_loop, timer, OUTPUT_GRACE);
        return;
    }
    for (int i = 0; i < ranks.count; i++) {
        stream_close(&ranks.items[i].output);
        stream_close(&ranks.items[i].errors);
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
    for (const struct rank *rank = ranks.items; rank < ranks.items + ranks.count; rank++)
        if (rank->process == process && (number == SIGTTIN || number == SIGTTOU))
            report_failure(STATUS_SIGNAL_BASE + number,
                           "rank %d on %s is stopped because it uses the terminal; give it input "
                           "through a file, or through rank 0's standard input",
                           rank->number, job.hosts.items[job.host]);
}

bool ranks_reaped(pid_t process, int wait_status)
{
    for (struct rank *rank = ranks.items; rank < ranks.items + ranks.count; rank++) {
        if (rank->process != process)
            continue;
        rank->process = 0;
        link_drain(&rank->link);
        pmi_server_drain(rank);
        if (job.options.fault_tolerant && rank->link.open && rank->phase == PHASE_ACTIVE) {
            /* Only a wrapper has ended, but the others will take the rank for dead. */
            kill(-process, SIGKILL);
            link_close(&rank->link);
        }
        report_ending(rank, wait_status);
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
        if (stream_is_open(&ranks.items[i].output) || stream_is_open(&ranks.items[i].errors))
            return false;
    return running == 0 && !awaits_leftovers && !offspring_are_running();
}

void ranks_sweep(void)
{
    ranks_signal(SIGKILL);
    for (int i = 0; i < ranks.count; i++)
        if (ranks.items[i].process > 0)
            waitpid(ranks.items[i].process, NULL, 0);
    leftovers_sweep();
}
