/* The files of a range of ranks, by name. */
#pragma once

#include "diagnostics/profile/summary.h"

/* Further files share one entry, whose name is "". */
enum { JOB_FILE_LIMIT = 4096 };

/* This is also its wire form. */
struct profile_file {
    int64_t ranks, slowest_rank;
    struct file_summary summary; /* with the time of that rank */
};

struct job_files {
    struct profile_file **list;
    int count;
    void *tree; /* of tsearch, over the same */
    struct file_traffic total;
    int64_t time; /* in any file, on the rank where that is longest */
};

int job_files_merge(struct job_files *files, const struct profile_file *part);

static inline int job_files_add(struct job_files *files, int rank, const struct file_summary *file)
{
    return job_files_merge(files, &(struct profile_file){1, rank, *file});
}

/* By falling time, and the entry for further files last. */
void job_files_sort(struct job_files *files);

void job_files_clear(struct job_files *files);

/* Bytes a second, read and written. */
int64_t file_rate(const struct file_traffic *traffic, int64_t time);
