/* Which ranks of this job have gone. Only Weft's own launcher says, and only in a job that outlives
 * its ranks (boot_job.fault_tolerant). It tells all ranks the same, and is never wrong. */
#pragma once

#include "base/compiler.h"

enum fate {
    FATE_ALIVE,
    FATE_EXITED, /* in good order; told only once some rank has died or been found unreachable */
    FATE_DIED,
};

extern struct fates {
    uint8_t *by_rank;
    int32_t *dead; /* in the order in which they were told */
    int dead_count;
    void (*changed)(void); /* may be called from within any function of boot.h */
} fates;

/* FATE_ALIVE also for a number beyond the job's ranks. */
enum fate fate_of(int rank);

/* Has the launcher see to it that either that rank or this one dies. */
void fate_report_unreachable(int rank);

/* For boot/own.c. fate_note is false for news that makes no sense. */
int fates_start(void);
bool fate_note(int rank, bool died);
