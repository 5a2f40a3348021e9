/* Collective access in two phases, for views that interleave in small runs. In each round, a few
 * ranks, the aggregators, take one window of the file each. Every rank tells each of them its
 * share of that window, as a datatype, and sends or gets the share's packed bytes. An aggregator
 * writes only the bytes that some share covers, so nothing outside the views is touched.
 *
 * An access is a chain of steps, each of which ends with at most one collective. So the same steps
 * serve a blocking call and a task. If two phases do not pay, each rank does its own part. */
#pragma once

#include "io/rounds.h"

struct aggregation;
typedef int aggregation_step(struct aggregation *aggregation);

enum { MAX_NEGATED_LOW, MAX_HIGH, MAX_DISORDER, SURVEY_MAXIMA };
enum { SUM_SIZE, SUM_RUNS, SUM_SPANS, SURVEY_SUMS };

struct aggregation {
    struct rounds rounds;   /* `done` ends as the bytes that were moved */
    aggregation_step *next; /* NULL at the end; not to be taken after an error */
    bool blocking;
    struct request *pending; /* otherwise the latest step's collective, for the caller to end */

    int own_error;                 /* of which the others have yet to hear */
    aggregation_step *if_all_well; /* follows the question whether any rank has one */
    int first_to_fail;
    struct file_news news;
    int64_t maxima[SURVEY_MAXIMA], offset;
    double sums[SURVEY_SUMS];
};

/* Whether the ranks need to ask each other at all. The answer is the same on all of them. */
bool aggregation_is_possible(const struct file *file);

void aggregation_begin(struct aggregation *aggregation, const struct access *access, bool blocking);

/* Gives the bytes that were moved. */
int64_t aggregation_end(struct aggregation *aggregation);

/* Collective and blocking. In two phases, if one rank fails, all do. */
int aggregate(const struct access *access, int64_t *done);
