/* Finds running jobs and collects the status of their ranks. A job of mpiexec is queried through
 * its front end, which reaches all hosts. The status pages of ranks under an external launcher are
 * read directly. */
#include "base/error.h"
#include "bootstrap/abstract_socket.h"
#include "bootstrap/launcher_protocol.h"
#include "commands/weft/top.h"

#include <dirent.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { REPLY_SECONDS = 10 };

struct found_processes {
    struct status_reader *ranks;
    int rank_count;
    struct found_launcher {
        pid_t pid;
        int descriptor;
    } * launchers;
    int launcher_count;
    int refused;
};

/* Gives a new, zeroed last item, or NULL. */
static void *grow(void *items_pointer, int *count, size_t size)
{
    char *items;
    memcpy(&items, items_pointer, sizeof items);
    if (!(items = reallocarray(items, *count + 1, size)))
        return NULL;
    memcpy(items_pointer, &items, sizeof items);
    return memset(items + (*count)++ * size, 0, size);
}

/* Connecting is the whole query. -1 unless that very process, of this user, is an mpiexec. */
static int connect_to_launcher(pid_t pid)
{
    int descriptor = abstract_socket_connect(SOCKET_TOP, pid, SOCK_NONBLOCK);
    if (descriptor < 0)
        return -1;
    struct ucred peer = socket_peer_credentials(descriptor);
    if (peer.uid == geteuid() && peer.pid == pid)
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
static int consider_rank(pid_t pid, uint64_t job, struct found_processes *found)
{
    struct status_reader reader;
    enum status_reader_start start = status_reader_start(&reader, pid);
    found->refused += start == STATUS_READER_REFUSED && reader.address;
    if (start != STATUS_READER_READY || (job ? reader.first.job != job : reader.first.has_agent))
        return 0;
    struct status_reader *kept = grow(&found->ranks, &found->rank_count, sizeof *kept);
    if (!kept)
        return fail_no_memory("a list of ranks");
    *kept = reader;
    return 0;
}

static int consider_launcher(pid_t pid, struct found_processes *found)
{
    int descriptor = connect_to_launcher(pid);
    if (descriptor < 0)
        return 0;
    struct found_launcher *kept = grow(&found->launchers, &found->launcher_count, sizeof *kept);
    if (!kept) {
        close(descriptor);
        return fail_no_memory("a list of jobs");
    }
    *kept = (struct found_launcher){pid, descriptor};
    return 0;
}

static int search_processes(uint64_t job, struct found_processes *found)
{
    DIR *processes = opendir("/proc");
    if (!processes)
        return fail(WEFT_ERR_OTHER, "cannot list the processes in /proc (%m); mount it");
    int error = 0;
    for (const struct dirent *entry; !error && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 0 || !is_own_process(pid))
            continue;
        error = consider_rank(pid, job, found);
        if (!error && !job)
            error = consider_launcher(pid, found);
    }
    closedir(processes);
    return error;
}

static int find(pid_t pid, struct found_processes *found)
{
    if (pid == 0)
        return search_processes(0, found);
    if (!is_own_process(pid))
        return 0;
    TRY(consider_launcher(pid, found));
    struct status_reader rank = {0};
    if (found->launcher_count == 0 && status_reader_start(&rank, pid) == STATUS_READER_READY)
        return search_processes(rank.first.job, found);
    found->refused += rank.address != 0;
    return 0;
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

/* A launcher that is ending, stopped or of another version is left out. */
static int read_launcher_reply(struct found_launcher launcher, struct job_views *views)
{
    struct launcher_header header;
    struct status_reply_header head;
    if (!receive(launcher.descriptor, &header, sizeof header) ||
        !receive(launcher.descriptor, &head, sizeof head) || head.version != STATUS_PAGE_VERSION ||
        head.size <= 0 || header.size != sizeof head + head.size * sizeof(struct rank_snapshot))
        return 0;
    struct rank_snapshot *snapshots = calloc(head.size, sizeof *snapshots);
    if (snapshots && !receive(launcher.descriptor, snapshots, head.size * sizeof *snapshots)) {
        free(snapshots);
        return 0;
    }
    struct job_view *view = snapshots ? grow(&views->items, &views->count, sizeof *view) : NULL;
    if (!view) {
        free(snapshots);
        return fail_no_memory("a job's ranks");
    }
    *view = (struct job_view){launcher.pid, 0, true, head.size, head.size, snapshots};
    for (int rank = 0; rank < head.size; rank++) {
        rank_status_sanitize(&snapshots[rank].where);
        text_sanitize(snapshots[rank].host, sizeof snapshots->host);
    }
    return 0;
}

static int compare_ranks(const void *left, const void *right)
{
    const struct status_reader *one = left, *other = right;
    if (one->first.job != other->first.job)
        return one->first.job < other->first.job ? -1 : 1;
    return one->first.rank != other->first.rank ? one->first.rank - other->first.rank
                                                : one->pid - other->pid;
}

/* Takes ranks in order. A rank's forked children have its status page too, and are left out. */
static int add_rank(struct status_reader *rank, struct job_views *views)
{
    struct job_view *view = views->count > 0 ? &views->items[views->count - 1] : NULL;
    if (!view || view->has_launcher || view->id != rank->first.job) {
        if (!(view = grow(&views->items, &views->count, sizeof *view)))
            return fail_no_memory("a list of jobs");
        *view =
            (struct job_view){.pid = rank->pid, .id = rank->first.job, .size = rank->first.size};
    } else if (view->snapshots[view->count - 1].where.rank == rank->first.rank) {
        return 0;
    }
    struct rank_snapshot *snapshot = grow(&view->snapshots, &view->count, sizeof *snapshot);
    if (!snapshot)
        return fail_no_memory("a job's ranks");
    snapshot->where.rank = rank->first.rank;
    gethostname(snapshot->host, sizeof snapshot->host - 1);
    status_reader_finish(rank, snapshot);
    return 0;
}

static int sample_ranks(struct found_processes *found, struct job_views *views)
{
    if (found->rank_count == 0)
        return 0;
    for (int64_t end = clock_now() + STATUS_SAMPLE_SPAN; clock_now() < end;) {
        for (int i = 0; i < found->rank_count; i++)
            status_reader_sample(&found->ranks[i]);
        nanosleep(&(struct timespec){.tv_nsec = STATUS_SAMPLE_PERIOD}, NULL);
    }
    qsort(found->ranks, found->rank_count, sizeof *found->ranks, compare_ranks);
    for (int i = 0; i < found->rank_count; i++)
        TRY(add_rank(&found->ranks[i], views));
    return 0;
}

int job_views_collect(pid_t pid, struct job_views *views)
{
    struct found_processes found = {0};
    int error = find(pid, &found);
    *views = (struct job_views){.refused = found.refused};
    if (!error)
        error = sample_ranks(&found, views);
    for (int i = 0; i < found.launcher_count; i++) {
        if (!error)
            error = read_launcher_reply(found.launchers[i], views);
        close(found.launchers[i].descriptor);
    }
    free(found.launchers);
    free(found.ranks);
    return error;
}

void job_views_free(struct job_views *views)
{
    for (int i = 0; i < views->count; i++)
        free(views->items[i].snapshots);
    free(views->items);
}
