/* Prints the report of a deadlock, from the wait records of all ranks or of a partial
 * deadlock's. */
#pragma once

#include "tools/deadlock/frame_balance.h"
#include "tools/deadlock/wait_record.h"

struct deadlock_report {
    struct wait_record *records; /* by rising rank */
    int count;
    uint32_t uncertainties; /* the deadlock is certain if there are none */
    bool ends_job;
    bool is_of_all;               /* false for a partial deadlock */
    struct frame_balance balance; /* of all ranks */
};

void deadlock_report_print(const struct deadlock_report *report);

/* A rank that has held sends (`mpiexec --check`) and lies on a wait-for cycle, or -1. */
int deadlock_holder_in_cycle(const struct wait_record *records);
