/* Writes timelines in Chrome's trace event format, which Perfetto opens. A rank is a process there,
 * and a track is a thread. */
#pragma once

#include "diagnostics/profile/job_profile.h"

#include <stdio.h>

void trace_begin(FILE *out, const struct job_profile *profile);

/* Rank 0 comes first. `sites` is indexed by the events' site numbers. `origin` is time 0 on the
 * rank's clock. */
void trace_add_rank(FILE *out, int rank, const struct rank_summary *summary,
                    const struct timeline_event *events, struct profile_site *const *sites,
                    int64_t origin);

void trace_end(FILE *out);
