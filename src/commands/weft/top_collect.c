/* Collects the status of the ranks of running jobs. */
#include "commands/weft/running_jobs.h"
#include "commands/weft/top.h"
#include "launcher/common/fatal.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct job_view *add_view(struct job_views *views, struct job_view view)
{
    views->items = xreallocarray(views->items, views->count + 1, sizeof view);
    views->items[views->count] = view;
    return &views->items[views->count++];
}

/* A launcher of another version is left out. */
static void add_answer(pid_t launcher, const char *answer, size_t size, struct job_views *views)
{
    struct status_reply_header head;
    if (size < sizeof head)
        return;
    memcpy(&head, answer, sizeof head);
    if (head.version != STATUS_PAGE_VERSION || head.size <= 0 ||
        size != sizeof head + head.size * sizeof(struct rank_snapshot))
        return;
    struct rank_snapshot *snapshots = xcalloc(head.size, sizeof *snapshots);
    memcpy(snapshots, answer + sizeof head, size - sizeof head);
    add_view(views, (struct job_view){launcher, 0, true, head.size, head.size, snapshots});
    for (int rank = 0; rank < head.size; rank++) {
        rank_status_sanitize(&snapshots[rank].where);
        text_sanitize(snapshots[rank].host, sizeof snapshots->host);
    }
}

/* Takes ranks in order. */
static void add_rank(struct status_reader *rank, struct job_views *views)
{
    struct job_view *view = views->count > 0 ? &views->items[views->count - 1] : NULL;
    if (!view || view->id != rank->first.job)
        view = add_view(
            views,
            (struct job_view){.pid = rank->pid, .id = rank->first.job, .size = rank->first.size});
    view->snapshots = xreallocarray(view->snapshots, view->count + 1, sizeof *view->snapshots);
    struct rank_snapshot *snapshot = &view->snapshots[view->count++];
    *snapshot = (struct rank_snapshot){.where.rank = rank->first.rank};
    gethostname(snapshot->host, sizeof snapshot->host - 1);
    status_reader_finish(rank, snapshot);
}

static void sample_ranks(struct running_jobs *jobs, struct job_views *views)
{
    if (jobs->rank_count == 0)
        return;
    for (int64_t end = clock_now() + STATUS_SAMPLE_SPAN; clock_now() < end;) {
        for (int i = 0; i < jobs->rank_count; i++)
            status_reader_sample(&jobs->ranks[i]);
        nanosleep(&(struct timespec){.tv_nsec = STATUS_SAMPLE_PERIOD}, NULL);
    }
    for (int i = 0; i < jobs->rank_count; i++)
        add_rank(&jobs->ranks[i], views);
}

void job_views_collect(pid_t pid, struct job_views *views)
{
    struct running_jobs jobs;
    running_jobs_find(pid, TOOL_REQUEST_STATUS, &jobs);
    *views = (struct job_views){.refused = jobs.refused};
    sample_ranks(&jobs, views);
    for (int i = 0; i < jobs.launcher_count; i++) {
        size_t size;
        char *answer = running_launcher_answer(jobs.launchers[i], &size);
        if (answer)
            add_answer(jobs.launchers[i].pid, answer, size, views);
        free(answer);
    }
    running_jobs_free(&jobs);
}

void job_views_free(struct job_views *views)
{
    for (int i = 0; i < views->count; i++)
        free(views->items[i].snapshots);
    free(views->items);
}
