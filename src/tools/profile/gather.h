/* Gathers the ranks' records on rank 0, after the last barrier. They go up a tree, in which each
 * rank merges the profiles of its children with its own, and then passes on their timelines. */
#pragma once

#include "diagnostics/profile/job_profile.h"

#include <stdio.h>

/* On rank 0. Each rank's timeline goes straight to `trace`, unless that is NULL. */
int profile_gather_receive(struct job_profile *profile, FILE *trace);

/* On the other ranks. */
int profile_gather_send(void);
