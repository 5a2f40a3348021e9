/* The profile of a range of ranks, and in the end of the whole job. */
#pragma once

#include "diagnostics/profile/job_files.h"
#include "diagnostics/source_lines.h"

struct profile_rank {
    int64_t computing, waiting, transfer;
    bool has_record; /* false only after an early end */
    char host[HOST_NAME_SIZE];
};

static inline int64_t rank_working(const struct profile_rank *rank)
{
    return rank->computing + rank->transfer;
}

struct profile_site {
    struct profile_site *next;
    struct call_cost cost; /* of all ranks */
    int ranks;             /* that called from here */
    int64_t unfinished;
    int unfinished_rank; /* the lowest that ended in such a call */
    struct site_extreme {
        int rank;
        int64_t time;
    } least, most;
    char function[FUNCTION_NAME_SIZE];
    char place[SOURCE_TEXT_SIZE]; /* see profile_site_place */
    struct code_address address;
    char object[];
};

struct job_profile {
    const char *program;
    int rank_count, host_count;      /* of the job */
    int first_rank, end_rank;        /* the range, which `ranks` holds */
    bool oversubscribed, overlapped; /* on any rank */
    bool ended_early;
    int missing_ranks;                    /* that left no record */
    int64_t start;                        /* on rank 0's clock */
    int64_t elapsed;                      /* on the rank that ran longest */
    int64_t computing, waiting, transfer; /* sums over the ranks */
    int64_t map[MAP_SIDE][MAP_SIDE];      /* bytes, by sender and receiver; see map_step */
    int64_t targeted[MAP_SIDE];           /* one-sided operations, by target */
    struct size_class sizes[SIZE_CLASSES];
    struct {
        int from, to;
        int64_t bytes;
    } busiest_pair;
    void *sites;                    /* a tree of tsearch */
    struct profile_site *site_list; /* the same sites; see job_profile_sort */
    int site_count;
    struct counters counters;
    struct job_files files;
    struct profile_rank ranks[];
};

/* A site of a range of ranks. This is also its wire form. */
struct merged_site {
    struct site_summary summary;
    int64_t ranks;
    struct site_extreme least, most;
};

int job_profile_create(int rank_count, int first_rank, int end_rank, struct job_profile **profile);
void job_profile_destroy(struct job_profile *profile);

void job_profile_add_rank(struct job_profile *profile, int rank,
                          const struct rank_summary *summary);
int job_profile_add_site(struct job_profile *profile, int rank, const struct site_summary *summary);

/* Add the sums and a site of another range. Its ranks' own times and its files are the caller's to
 * copy. */
void job_profile_merge(struct job_profile *profile, const struct job_profile *part);
int job_profile_merge_site(struct job_profile *profile, const struct merged_site *part);

struct merged_site profile_site_export(const struct profile_site *site);

/* Once all is there: orders the lists of sites and of files by falling time. */
void job_profile_sort(struct job_profile *profile);

/* NULL when memory has run out. */
struct profile_site *job_profile_find_site(struct job_profile *profile,
                                           const struct site_summary *summary);

/* A counter of what happened to GPU memory, summed over the ranks. */
struct gpu_figure {
    const char *name, *meaning;
    int64_t value;
    bool is_bytes;
};

/* Gives those that are not 0, one by one. `position` is 0 at first. */
bool job_profile_next_gpu_figure(const struct job_profile *profile, size_t *position,
                                 struct gpu_figure *figure);

/* As a part of all ranks' time together, from 0 to 1. */
double job_profile_share(const struct job_profile *profile, int64_t time);

/* "solver.c:42" or the like. It is looked up on first use, which may be slow. */
const char *profile_site_place(struct profile_site *site);
