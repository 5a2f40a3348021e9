/* A job of mpiexec is asked for through its launcher, which reaches all hosts. The ranks of other
 * launchers are looked at directly. */
#include "base/error.h"
#include "bootstrap/agent_contact.h"
#include "bootstrap/launcher_protocol.h"
#include "commands/weft/top.h"

#include <dirent.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ANSWER_SECONDS = 10 };

struct finds {
    struct status_reader *ranks;
    int rank_count;
    struct launcher {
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

/* Connecting is the question. -1 unless that very process, of this user, is an mpiexec. */
static int call_launcher(pid_t pid)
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
static int consider_rank(pid_t pid, uint64_t job, struct finds *finds)
{
    struct status_reader onlooker;
    enum status_reader_start start = status_reader_start(&onlooker, pid);
    finds->refused += start == ONLOOKER_REFUSED && onlooker.address;
    if (start != ONLOOKER_READY || (job ? onlooker.first.job != job : onlooker.first.has_agent))
        return 0;
    struct status_reader *kept = grow(&finds->ranks, &finds->rank_count, sizeof *kept);
    if (!kept)
        return fail_no_memory("a list of ranks");
    *kept = onlooker;
    return 0;
}

static int consider_launcher(pid_t pid, struct finds *finds)
{
    int descriptor = call_launcher(pid);
    if (descriptor < 0)
        return 0;
    struct launcher *kept = grow(&finds->launchers, &finds->launcher_count, sizeof *kept);
    if (!kept) {
        close(descriptor);
        return fail_no_memory("a list of jobs");
    }
    *kept = (struct launcher){pid, descriptor};
    return 0;
}

static int search_processes(uint64_t job, struct finds *finds)
{
    DIR *processes = opendir("/proc");
    if (!processes)
        return fail(WEFT_ERR_OTHER, "cannot list the processes in /proc (%m); mount it");
    int error = 0;
    for (const struct dirent *entry; !error && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 0 || !is_own_process(pid))
            continue;
        error = consider_rank(pid, job, finds);
        if (!error && !job)
            error = consider_launcher(pid, finds);
    }
    closedir(processes);
    return error;
}

static int find(pid_t pid, struct finds *finds)
{
    if (pid == 0)
        return search_processes(0, finds);
    if (!is_own_process(pid))
        return 0;
    TRY(consider_launcher(pid, finds));
    struct status_reader rank = {0};
    if (finds->launcher_count == 0 && status_reader_start(&rank, pid) == ONLOOKER_READY)
        return search_processes(rank.first.job, finds);
    finds->refused += rank.address != 0;
    return 0;
}

static bool receive(int descriptor, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        struct pollfd entry = {.fd = descriptor, .events = POLLIN};
        ssize_t got = poll(&entry, 1, ANSWER_SECONDS * 1000) > 0
                          ? read(descriptor, (char *)bytes + done, size - done)
                          : 0;
        if (got <= 0)
            return false;
        done += got;
    }
    return true;
}

/* A launcher that is ending, stopped or of another version is left out. */
static int hear_launcher(struct launcher launcher, struct job_views *views)
{
    struct launcher_header envelope;
    struct census_head head;
    if (!receive(launcher.descriptor, &envelope, sizeof envelope) ||
        !receive(launcher.descriptor, &head, sizeof head) || head.version != STATUS_PAGE_VERSION ||
        head.size <= 0 || envelope.size != sizeof head + head.size * sizeof(struct sighting))
        return 0;
    struct sighting *sightings = calloc(head.size, sizeof *sightings);
    if (sightings && !receive(launcher.descriptor, sightings, head.size * sizeof *sightings)) {
        free(sightings);
        return 0;
    }
    struct job_view *view = sightings ? grow(&views->items, &views->count, sizeof *view) : NULL;
    if (!view) {
        free(sightings);
        return fail_no_memory("a job's ranks");
    }
    *view = (struct job_view){launcher.pid, 0, true, head.size, head.size, sightings};
    for (int rank = 0; rank < head.size; rank++) {
        rank_status_make_plain(&sightings[rank].where);
        text_make_plain(sightings[rank].host, sizeof sightings->host);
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

/* Takes them in order. A rank's forked children have its beacon too, and are left out. */
static int add_rank(struct status_reader *rank, struct job_views *views)
{
    struct job_view *view = views->count > 0 ? &views->items[views->count - 1] : NULL;
    if (!view || view->has_launcher || view->id != rank->first.job) {
        if (!(view = grow(&views->items, &views->count, sizeof *view)))
            return fail_no_memory("a list of jobs");
        *view =
            (struct job_view){.pid = rank->pid, .id = rank->first.job, .size = rank->first.size};
    } else if (view->sightings[view->count - 1].where.rank == rank->first.rank) {
        return 0;
    }
    struct sighting *sighting = grow(&view->sightings, &view->count, sizeof *sighting);
    if (!sighting)
        return fail_no_memory("a job's ranks");
    sighting->where.rank = rank->first.rank;
    gethostname(sighting->host, sizeof sighting->host - 1);
    status_reader_conclude(rank, sighting);
    return 0;
}

static int watch_ranks(struct finds *finds, struct job_views *views)
{
    if (finds->rank_count == 0)
        return 0;
    for (int64_t end = clock_now() + CENSUS_SPAN; clock_now() < end;) {
        for (int i = 0; i < finds->rank_count; i++)
            status_reader_glance(&finds->ranks[i]);
        nanosleep(&(struct timespec){.tv_nsec = GLANCE_PERIOD}, NULL);
    }
    qsort(finds->ranks, finds->rank_count, sizeof *finds->ranks, compare_ranks);
    for (int i = 0; i < finds->rank_count; i++)
        TRY(add_rank(&finds->ranks[i], views));
    return 0;
}

int views_take(pid_t pid, struct job_views *views)
{
    struct finds finds = {0};
    int error = find(pid, &finds);
    *views = (struct job_views){.refused = finds.refused};
    if (!error)
        error = watch_ranks(&finds, views);
    for (int i = 0; i < finds.launcher_count; i++) {
        if (!error)
            error = hear_launcher(finds.launchers[i], views);
        close(finds.launchers[i].descriptor);
    }
    free(finds.launchers);
    free(finds.ranks);
    return error;
}

void views_free(struct job_views *views)
{
    for (int i = 0; i < views->count; i++)
        free(views->items[i].sightings);
    free(views->items);
}
