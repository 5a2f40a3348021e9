/* Brings the ranks' records to rank 0, one rank at a time, after all have met in the last barrier.
 */
#pragma once

#include "tools/profile/report.h"

#include <stdio.h>

/* On rank 0. Each rank's timeline goes straight to `trace`, unless that is NULL. */
int gather_from_all(struct report *report, FILE *trace);

/* On the other ranks. */
int gather_to_first(void);
