/* Which ranks of this job have gone. Only the native launcher reports that, and only in a
 * fault-tolerant job. It tells all ranks the same, and is never wrong. */
#pragma once

#include "base/compiler.h"

enum rank_liveness {
    LIVENESS_ALIVE,
    LIVENESS_EXITED, /* normally; reported only once some rank is dead or unreachable */
    LIVENESS_DIED,
};

extern struct liveness {
    uint8_t *by_rank;
    int32_t *dead; /* in the order in which they were told */
    int dead_count;
    void (*changed)(void); /* may be called from within any function of bootstrap.h */
} liveness;

/* LIVENESS_ALIVE also for a number beyond the job's ranks. */
enum rank_liveness liveness_of(int rank);

/* Has the launcher see to it that either that rank or this one dies. */
void liveness_report_unreachable(int rank);

/* For native.c. liveness_record_exit is false for a rank that cannot have gone. */
int liveness_table_create(void);
bool liveness_record_exit(int rank, bool died);
