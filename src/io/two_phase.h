/* Two-phase collective I/O, for views that interleave in small runs. The file is cut into domains
 * as long as the collective buffer, which a few ranks, the aggregators, take in turn. Every rank
 * first sends each aggregator one request, which describes its data as a datatype
 * (io/two_phase_plan.h). In each round, each aggregator then handles one domain, and exchanges
 * packed bytes with the ranks that have a part in it (io/two_phase_round.h). An aggregator writes
 * only the bytes that some request covers, so nothing outside the views is touched.
 *
 * An access is a chain of steps, each of which ends with at most one collective, a round's
 * messages, or a job for another thread. So the same steps serve a blocking call and a task. If
 * the access pattern would not gain from two phases, each rank does independent I/O. */
#pragma once

#include "io/two_phase_round.h"
#include "io/worker.h"

struct two_phase;
typedef int two_phase_step(struct two_phase *two_phase);

enum { MAX_NEGATED_LOW, MAX_HIGH, MAX_UNORDERED, MAX_UNMAPPED, MAX_LONG_RUN, PATTERN_MAXIMA };
enum { SUM_SIZE, SUM_RUNS, SUM_SPANS, PATTERN_SUMS };

struct two_phase {
    struct io_round round; /* `done` ends as the bytes that were moved */
    two_phase_step *next;  /* NULL at the end; not to be taken after an error */
    bool blocking;
    struct request *pending; /* otherwise the latest step's collective, for the caller to end */
    struct io_job job;       /* or its job, if that is pending; the caller sets its waiter */

    two_phase_step *on_success; /* the next step if no rank has an error */
    int first_to_fail;
    struct file_error_info error_info;
    int64_t maxima[PATTERN_MAXIMA];
    double sums[PATTERN_SUMS];
};

/* Whether the view has holes between runs that are short enough to gain from two phases. With
 * --check any view counts, so that a rank that skips a collective call is found. */
bool two_phase_wants_analysis(const struct file *file, const struct file_view *view);

/* Whether a collective call may exchange data at all. The result is the same on all ranks. */
bool two_phase_is_allowed(const struct file *file);

/* Whether the access pattern is also worth analysing. Likewise the same on all ranks. */
bool two_phase_is_possible(const struct file *file);

void two_phase_begin(struct two_phase *two_phase, const struct io_access *access, bool blocking);

/* For a nonblocking access that needs no other rank. */
void two_phase_begin_alone(struct two_phase *two_phase, const struct io_access *access);

/* Gives the bytes that were moved. */
int64_t two_phase_end(struct two_phase *two_phase);

/* Collective and blocking. In two phases, if one rank fails, all do. */
int two_phase_access(const struct io_access *access, int64_t *done);
