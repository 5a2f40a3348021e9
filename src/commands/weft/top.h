/* The parts of `weft top`: collecting the status of jobs (top_collect.c), and printing it
 * (top_print.c). */
#pragma once

#include "commands/common/status_reader.h"

struct job_view {
    pid_t pid;   /* of its mpiexec, or else of its first rank here */
    uint64_t id; /* for a job without an mpiexec */
    bool has_launcher;
    int size;
    int count;                       /* without an mpiexec, only this host's ranks are seen */
    struct rank_snapshot *snapshots; /* by rising rank */
};

struct job_views {
    struct job_view *items;
    int count;
    int refused; /* ranks whose memory may not be read */
};

/* Samples this user's jobs on this host for STATUS_SAMPLE_SPAN; with a `pid`, only the job whose
 * mpiexec or rank that is. Finding none is no error. */
void job_views_collect(pid_t pid, struct job_views *views);
void job_views_free(struct job_views *views);

/* With at most `rows` ranks for each job, and lines cut at `columns`. */
void job_views_print_table(const struct job_views *views, int rows, int columns);
void job_views_print_json(const struct job_views *views);
