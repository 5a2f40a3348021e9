#include "commands/weft/running_jobs.h"

#include "base/log.h"
#include "bootstrap/abstract_socket.h"
#include "bootstrap/launcher_protocol.h"
#include "launcher/common/fatal.h"

#include <dirent.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { REPLY_SECONDS = 15 };

/* -1 unless that very process, of this user, is an mpiexec. */
static int ask_launcher(pid_t pid, enum tool_request request)
{
    struct {
        struct launcher_header header;
        int32_t request;
    } message = {{.type = LAUNCHER_MSG_STATUS_QUERY, .size = sizeof message.request}, request};
    int descriptor = abstract_socket_connect(SOCKET_TOP, pid, SOCK_NONBLOCK);
    if (descriptor < 0)
        return -1;
    struct ucred peer = socket_peer_credentials(descriptor);
    if (peer.uid == geteuid() && peer.pid == pid &&
        send(descriptor, &message, sizeof message, MSG_NOSIGNAL) == sizeof message)
        return descriptor;
    close(descriptor);
    return -1;
}

static bool is_own_process(pid_t pid)
{
    char path[32];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d", pid);
    return stat(path, &status) == 0 && status.st_uid == geteuid();
}

/* `job` is the only one wanted, or 0 for all that have no mpiexec. */
static void consider_rank(pid_t pid, uint64_t job, struct running_jobs *jobs)
{
    struct status_reader reader;
    enum status_reader_start start = status_reader_start(&reader, pid);
    jobs->refused += start == STATUS_READER_REFUSED && reader.address;
    if (start != STATUS_READER_READY || (job ? reader.first.job != job : reader.first.has_agent))
        return;
    jobs->ranks = xreallocarray(jobs->ranks, jobs->rank_count + 1, sizeof reader);
    jobs->ranks[jobs->rank_count++] = reader;
}

static void consider_launcher(pid_t pid, enum tool_request request, struct running_jobs *jobs)
{
    struct running_launcher launcher = {pid, ask_launcher(pid, request)};
    if (launcher.descriptor < 0)
        return;
    jobs->launchers = xreallocarray(jobs->launchers, jobs->launcher_count + 1, sizeof launcher);
    jobs->launchers[jobs->launcher_count++] = launcher;
}

static int compare_ranks(const void *left, const void *right)
{
    const struct status_reader *one = left, *other = right;
    if (one->first.job != other->first.job)
        return one->first.job < other->first.job ? -1 : 1;
    return one->first.rank != other->first.rank ? one->first.rank - other->first.rank
                                                : one->pid - other->pid;
}

/* A rank's forked children have its status page too, and are left out. */
static void sort_ranks(struct running_jobs *jobs)
{
    if (jobs->rank_count == 0)
        return;
    qsort(jobs->ranks, jobs->rank_count, sizeof *jobs->ranks, compare_ranks);
    struct status_reader *last = jobs->ranks;
    for (const struct status_reader *next = last; next < jobs->ranks + jobs->rank_count; next++)
        if (next->first.job != last->first.job || next->first.rank != last->first.rank)
            *++last = *next;
    jobs->rank_count = (int)(last - jobs->ranks) + 1;
}

static void search_processes(uint64_t job, enum tool_request request, struct running_jobs *jobs)
{
    DIR *processes = opendir("/proc");
    if (!processes)
        launcher_fatal("cannot list the processes in /proc (%m); mount it");
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 0 || !is_own_process(pid))
            continue;
        consider_rank(pid, job, jobs);
        if (!job)
            consider_launcher(pid, request, jobs);
    }
    closedir(processes);
    sort_ranks(jobs);
}

void running_jobs_find(pid_t pid, enum tool_request request, struct running_jobs *jobs)
{
    *jobs = (struct running_jobs){0};
    if (pid == 0)
        search_processes(0, request, jobs);
    if (pid == 0 || !is_own_process(pid))
        return;
    consider_launcher(pid, request, jobs);
    struct status_reader rank = {0};
    if (jobs->launcher_count == 0 && status_reader_start(&rank, pid) == STATUS_READER_READY)
        search_processes(rank.first.job, request, jobs);
    else
        jobs->refused += rank.address != 0;
}

void running_jobs_free(struct running_jobs *jobs)
{
    for (int i = 0; i < jobs->launcher_count; i++)
        close(jobs->launchers[i].descriptor);
    free(jobs->launchers);
    free(jobs->ranks);
}

static bool receive(int descriptor, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        struct pollfd entry = {.fd = descriptor, .events = POLLIN};
        ssize_t got = poll(&entry, 1, REPLY_SECONDS * 1000) > 0
                          ? read(descriptor, (char *)bytes + done, size - done)
                          : 0;
        if (got <= 0)
            return false;
        done += got;
    }
    return true;
}

char *running_launcher_answer(struct running_launcher launcher, size_t *size)
{
    struct launcher_header header;
    if (!receive(launcher.descriptor, &header, sizeof header))
        return NULL;
    char *body = xcalloc(*size = header.size, 1);
    if (receive(launcher.descriptor, body, header.size))
        return body;
    free(body);
    return NULL;
}

void running_jobs_explain_absence(const char *command, pid_t pid, int refused)
{
    if (refused > 0)
        log_line("ranks are running, but their memory may not be read; start the job with Weft's "
                 "mpiexec, or with WEFT_ALLOW_ATTACH=on");
    else if (pid)
        log_line("process %d is not the mpiexec or a rank of a running job of yours; `weft %s` "
                 "alone shows those",
                 pid, command);
    else
        log_line("no job of yours is running on this host; run `weft %s` where its mpiexec or one "
                 "of its ranks runs",
                 command);
}
