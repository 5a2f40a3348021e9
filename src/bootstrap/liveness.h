/* Which ranks of this job have gone. Only Weft's own launcher says, and only in a job that outlives
 * its ranks (this_job.fault_tolerant). It tells all ranks the same, and is never wrong. */
#pragma once

#include "base/compiler.h"

enum rank_liveness {
    LIVENESS_ALIVE,
    LIVENESS_EXITED, /* in good order; told only once some rank has died or been found unreachable
                      */
    LIVENESS_DIED,
};

extern struct liveness {
    uint8_t *by_rank;
    int32_t *dead; /* in the order in which they were told */
    int dead_count;
    void (*changed)(void); /* may be called from within any function of boot.h */
} liveness;

/* LIVENESS_ALIVE also for a number beyond the job's ranks. */
enum rank_liveness liveness_of(int rank);

/* Has the launcher see to it that either that rank or this one dies. */
void liveness_report_unreachable(int rank);

/* For bootstrap/native.c. liveness_note is false for news that makes no sense. */
int liveness_table_create(void);
bool liveness_note(int rank, bool died);
