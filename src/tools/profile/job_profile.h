/* The whole job's profile, as rank 0 puts it together. */
#pragma once

#include "diagnostics/call_site.h"
#include "tools/profile/summary.h"

enum { COSTLIEST_SITES = 15 };

struct profile_rank {
    int64_t computing, waiting, transfer;
    char host[HOST_NAME_SIZE];
};

static inline int64_t rank_working(const struct profile_rank *rank)
{
    return rank->computing + rank->transfer;
}

struct profile_site {
    struct call_cost cost; /* of all ranks */
    int ranks;             /* that called from here */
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
    int rank_count, host_count;
    bool oversubscribed, overlapped;      /* on any rank */
    int64_t start;                        /* on rank 0's clock */
    int64_t elapsed;                      /* on the rank that ran longest */
    int64_t computing, waiting, transfer; /* sums over the ranks */
    int64_t map[MAP_SIDE][MAP_SIDE];      /* bytes, by sender and receiver; see map_step */
    struct size_class sizes[SIZE_CLASSES];
    struct {
        int from, to;
        int64_t bytes;
    } busiest_pair;
    void *sites; /* a tree of tsearch */
    /* By falling time. A site's time only grows, so this is kept up as ranks are added. */
    struct profile_site *costliest[COSTLIEST_SITES];
    int costliest_count;
    struct profile_rank ranks[];
};

int job_profile_create(int rank_count, struct job_profile **profile);
void job_profile_destroy(struct job_profile *profile);

void job_profile_add_rank(struct job_profile *profile, int rank,
                          const struct rank_summary *summary);
int job_profile_add_site(struct job_profile *profile, int rank, const struct site_summary *summary,
                         struct profile_site **merged);

/* As a part of all ranks' time together, from 0 to 1. */
double job_profile_share(const struct job_profile *profile, int64_t time);

/* "solver.c:42" or the like. It is looked up on first use, which may be slow. */
const char *profile_site_place(struct profile_site *site);
