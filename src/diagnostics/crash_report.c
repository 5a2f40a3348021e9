#include "diagnostics/crash_report.h"

#include "base/installation.h"
#include "base/log.h"
#include "base/parameter.h"
#include "base/text_hash.h"
#include "bootstrap/abstract_socket.h"
#include "bootstrap/bootstrap.h"
#include "diagnostics/current_call.h"
#include "diagnostics/python_stack.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ATTEMPTS = 5, RETRY_MILLISECONDS = 5, READER_MILLISECONDS = 15000 };

/* These always print their own message, so that a small job's do not depend on timing. */
enum { UNFOLDED_RANKS = 4 };

THREAD_LOCAL struct call_arguments call_arguments;

static char reader_path[PATH_MAX];
static char *reader_environment[2];
static pid_t rank_process; /* a forked child is not the rank */
static _Atomic pid_t reporting_thread;
static _Atomic bool is_reported;

void crash_report_prepare(void)
{
    static const char variable[] = "LD_LIBRARY_PATH=";
    if (rank_process || !installation_path(STACK_READER_PATH, reader_path))
        return;
    rank_process = getpid();
    /* It may lead to libdw. Other variables, such as LD_PRELOAD, are meant for the program. */
    for (char **setting = environ; setting && *setting; setting++)
        if (strncmp(*setting, variable, sizeof variable - 1) == 0)
            reader_environment[0] = *setting;
}

/* The reader inherits a mask that blocks every signal, and so outlasts the ending of the job. */
static bool start_reader(int listener)
{
    static volatile bool has_failed;
    static sigset_t all, before;
    char *arguments[] = {reader_path, STACK_READER_CRASH_FLAG, NULL};
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    /* Unlike fork, this runs no handlers, and copies nothing of a large or registered memory. */
    // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    pid_t child = vfork();
    if (child == 0) {
        if (dup2(listener, STDIN_FILENO) == STDIN_FILENO && fcntl(STDIN_FILENO, F_SETFD, 0) == 0)
            execve(reader_path, arguments, reader_environment);
        has_failed = true;
        _exit(EXIT_FAILURE);
    }
    // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return child > 0 && !has_failed;
}

/* Connects before the reader starts, as that ends when it finds nobody waiting. */
static int connect_to_reader(void)
{
    uint64_t name = this_job.size > 0 ? this_job.id : (uint64_t)rank_process;
    int listener = abstract_socket_bind(SOCKET_CRASH, name, SOCK_NONBLOCK);
    if (listener >= 0)
        listen(listener, SOMAXCONN);
    int connection = abstract_socket_connect(SOCKET_CRASH, name, SOCK_NONBLOCK);
    /* Anybody can take the name, and the connection is about to give away this process's memory. */
    if (connection >= 0 && (socket_peer_credentials(connection).uid != geteuid() ||
                            (listener >= 0 && !start_reader(listener)))) {
        close(connection);
        connection = -1;
    }
    if (listener >= 0)
        close(listener);
    return connection;
}

static bool send_record(int connection, struct crash_record *record)
{
    /* Python's frames are read as a debugger would. Under Yama, the agent has that right. */
    if (record->python && !record->has_agent)
        prctl(PR_SET_PTRACER, socket_peer_credentials(connection).pid, 0, 0, 0);
    int files[] = {[CRASH_MAPS] = open("/proc/self/maps", O_RDONLY | O_CLOEXEC),
                   [CRASH_MEMORY] = open("/proc/self/mem", O_RDONLY | O_CLOEXEC)};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof files)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){record, sizeof *record},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    *rights = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof files), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), files, sizeof files);
    bool is_sent = sendmsg(connection, &message, MSG_NOSIGNAL) == sizeof *record;
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (files[i] >= 0)
            close(files[i]);
    return is_sent;
}

/* 0 at the end, and -1 with ETIMEDOUT if the reader takes too long. */
static ssize_t receive(int connection, void *bytes, size_t size)
{
    struct pollfd entry = {.fd = connection, .events = POLLIN};
    if (TEMP_FAILURE_RETRY(poll(&entry, 1, READER_MILLISECONDS)) > 0)
        return read(connection, bytes, size);
    errno = ETIMEDOUT;
    return -1;
}

/* Gives the connection, or -1. A reader may be ending, or about to start, just as a rank comes. */
static int hand_over(struct crash_record *record, bool *is_repeat)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        uint8_t answer;
        errno = 0;
        int connection = connect_to_reader();
        if (connection >= 0 && send_record(connection, record) &&
            receive(connection, &answer, sizeof answer) == sizeof answer) {
            *is_repeat = answer;
            return connection;
        }
        bool is_stuck = errno == ETIMEDOUT;
        if (connection >= 0)
            close(connection);
        if (is_stuck)
            break;
        poll(NULL, 0, RETRY_MILLISECONDS << attempt);
    }
    return -1;
}

static void forward_report(int connection)
{
    static char report[CRASH_REPORT_LIMIT];
    size_t size = 0;
    for (ssize_t got; (got = receive(connection, report + size, sizeof report - size)) > 0;)
        size += got;
    close(connection);
    if (size > 0)
        bootstrap_send_crash_report(report, size);
}

static void complete_record(struct crash_record *record)
{
    record->version = CRASH_PROTOCOL_VERSION;
    record->rank = this_job.size > 0 ? this_job.rank : -1;
    record->local_size = this_job.local_size;
    record->has_agent = bootstrap_can_relay();
    record->is_main_thread = syscall(SYS_gettid) == rank_process;
    if (current_call.name)
        strncpy(record->call, current_call.name, sizeof record->call - 1);
    record->call_site = (uintptr_t)call_site(&current_call);
    record->python = python_is_present() ? (uintptr_t)&python_runtime : 0;
    record->current_call = (uintptr_t)&current_call;
    for (int i = 0; i < CALL_ARGUMENT_LIMIT; i++)
        record->arguments[i] = (uintptr_t)call_arguments.addresses[i];
}

/* False, once the report is out, in all threads but the first. */
static bool take_turn(void)
{
    pid_t self = (pid_t)syscall(SYS_gettid), first = 0;
    if (getpid() != rank_process)
        return false;
    if (atomic_compare_exchange_strong(&reporting_thread, &first, self))
        return true;
    while (first != self && !is_reported)
        poll(NULL, 0, RETRY_MILLISECONDS);
    return false;
}

/* `message` is NULL in a signal handler. */
static void report(struct crash_record *record, const char *message)
{
    /* The first rank to die has the others terminated, some of which are about to report. */
    static struct sigaction ignore = {.sa_handler = SIG_IGN}, on_terminate;
    sigaction(SIGTERM, &ignore, &on_terminate);
    complete_record(record);
    bool is_repeat = false;
    int connection = hand_over(record, &is_repeat);
    if (message && !is_repeat)
        log_line("%s", message);
    if (connection >= 0)
        forward_report(connection);
    sigaction(SIGTERM, &on_terminate, NULL);
    is_reported = true;
}

void crash_report_signal(struct crash_record *record)
{
    if (take_turn())
        report(record, NULL);
}

void crash_report_error(const char *error, const char *message)
{
    if (parameters_load(false) == 0 && parameters.crash_stacks)
        crash_report_prepare();
    bool reports = take_turn(), may_fold = reports && this_job.rank >= UNFOLDED_RANKS;
    if (!may_fold)
        log_line("%s", message);
    if (!reports)
        return;
    fflush(stdout); /* the job may be killed during the wait */
    struct crash_record record = {.message_hash = text_hash(TEXT_HASH_START, message)};
    snprintf(record.error, sizeof record.error, "%s", error);
    ucontext_t context = {0};
    getcontext(&context);
    registers_from_context(&record.registers, &context);
    report(&record, may_fold ? message : NULL);
}
