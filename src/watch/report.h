/* What rank 0 makes of the accounts of all ranks. */
#pragma once

#include "watch/stall.h"

/* Prints the report of a deadlock, which is certain unless there are doubts. */
void report_print(struct account *accounts, uint32_t doubts, bool ends_job);

/* A rank that holds sends back and lies on a cycle, or -1. */
int report_holder_in_cycle(const struct account *accounts);
