/* Which CPUs the ranks of this host run on. Unless it is asked for, ranks are bound only when they
 * fill the CPUs that the job may use, and no other job has bound ranks there. */
#pragma once

#include "base/compiler.h"
#include "hardware/cpus.h"

/* Reports a failure, and returns false, if the binding that was asked for cannot be had. */
bool binding_choose(int rank_count);

/* NULL for an unbound rank. */
const struct cpu_mask *binding_of(int local_rank);

/* Where an unbound rank should begin so that the ranks are spread out, or -1. */
int binding_first_cpu(int local_rank);

/* Whether the ranks outnumber their CPUs. */
bool binding_is_oversubscribed(void);

/* Such as "bound to CPUs 0,64". Valid until the next call. */
const char *binding_describe(int local_rank);
