/* What limits a job, in a few sentences.
 *
 * All ranks run for the same time, so the one that works longest waits least: it is the one that
 * the others wait for, directly or through their neighbours. Each rank's time then has four parts:
 * computing, transfer, waiting that even the busiest rank does, and waiting beyond that, which is
 * the price of imbalance. */
#pragma once

#include "tools/profile/report.h"

#include <stdio.h>

struct findings {
    double imbalance, common_waiting; /* as shares of all ranks' time */
    int busiest, idlest;
    int64_t typical_work; /* the median */
    int64_t slow_work;    /* a rank that works longer than this holds the others up */
    int slow_count;
};

struct findings findings_of(const struct report *report);

static inline bool rank_is_slow(const struct findings *findings, const struct report_rank *rank)
{
    return rank_working(rank) > findings->slow_work;
}

/* As HTML: a heading and paragraphs. */
void findings_write(FILE *out, const struct report *report, const struct findings *findings);
