/* Finds what limits a job, and says it in a few sentences at the top of the page.
 *
 * All ranks run for the same time, so the one that works longest waits least: it is the one that
 * the others wait for, directly or through their neighbours. Each rank's time then has four parts:
 * computing, transfer, waiting that even the busiest rank does, and waiting beyond that, which is
 * the cost of imbalance. */
#pragma once

#include "diagnostics/profile/job_profile.h"

#include <stdio.h>

struct bottlenecks {
    double imbalance, common_waiting; /* as shares of all ranks' time */
    int busiest, idlest;
    int64_t typical_work; /* the median */
    int64_t slow_work;    /* a rank that works longer than this holds the others up */
    int slow_count;
};

struct bottlenecks bottlenecks_of(const struct job_profile *profile);

static inline bool rank_is_slow(const struct bottlenecks *bottlenecks,
                                const struct profile_rank *rank)
{
    return rank_working(rank) > bottlenecks->slow_work;
}

/* As HTML: a heading and paragraphs. */
void bottlenecks_write(FILE *out, const struct job_profile *profile,
                       const struct bottlenecks *bottlenecks);
