/* What an idle rank contributes to a deadlock report: its call, what it waits for and holds, and
 * why the wait might yet end. */
#pragma once

#include "p2p/wait_reason.h"
#include "tools/deadlock/idle_period.h"

/* Reasons why a job whose ranks are all idle might yet go on. */
enum deadlock_uncertainty {
    UNCERTAIN_POLLING = 1 << 0,
    UNCERTAIN_THREADS = 1 << 1,     /* another thread may call MPI */
    UNCERTAIN_GENERALIZED = 1 << 2, /* the program completes the request itself */
    UNCERTAIN_OTHER_JOB = 1 << 3,
    UNCERTAIN_FAILURES = 1 << 4,   /* a rank's death would end the waits, and not the job */
    UNCERTAIN_IN_TRANSIT = 1 << 5, /* frames are on their way, or lost */
    UNCERTAIN_PRESUMED_EXIT = 1 << 6,
    UNCERTAIN_LAUNCHER = 1 << 7, /* those that have exited may have passed its barrier first */
};

/* All that a report says of one rank. This is also its wire form. */
struct wait_record {
    struct rank_status where;
    char near_miss[WAIT_REASON_TEXT_SIZE];
    resource_id wanted[WAIT_REASON_RESOURCES], held[WAIT_REASON_RESOURCES];
    uint32_t uncertainties;
    uint8_t finalizing, holds_sends;
    uint8_t waits_only_for_wanted; /* no other rank could end its wait */
    uint8_t under_way;             /* something will happen by itself, so there is no deadlock */
    uint8_t computing;             /* it has used much more CPU time than waiting takes */
};

/* `test` is as for idle_period_goes_on. */
void wait_record_fill(const struct long_wait *test, struct wait_record *record);

/* What the program has printed shows how far it came, and would be lost if the job were ended. */
void flush_program_output(void);
