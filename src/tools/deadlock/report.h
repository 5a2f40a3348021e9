/* What a rank makes of the accounts of all ranks, or of a knot's. */
#pragma once

#include "tools/deadlock/stall.h"
#include "tools/deadlock/tally.h"

struct verdict {
    struct account *accounts; /* by rising rank */
    int count;
    uint32_t doubts; /* the deadlock is certain if there are none */
    bool ends_job;
    bool is_of_all;     /* as against a knot */
    struct tally tally; /* of all ranks */
};

void report_print(const struct verdict *verdict);

/* A rank that holds sends back and lies on a cycle, or -1. */
int report_holder_in_cycle(const struct account *accounts);
