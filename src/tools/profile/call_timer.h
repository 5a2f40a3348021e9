/* Times this rank's MPI calls, and sums them by call site. */
#pragma once

#include "tools/profile/summary.h"

/* Once a rank has called from this many places, later ones count as unknown. */
enum { PLACE_LIMIT = 4096, SITE_LIMIT = PLACE_LIMIT + 1024 };

/* On an entry point's stack. */
struct timed_call {
    int64_t start, waited_before;
    int track;
    int peer; /* these two are traffic.c's to set */
    int64_t bytes;
};

int call_timer_start(void);

/* Around the core function. The call is the thread's current_call. */
void call_timer_begin(struct timed_call *call);
void call_timer_end(const struct timed_call *call);

void call_timer_stop(void);

/* After call_timer_stop: fills in what the summary says of time, and one of its `site_count` sites.
 */
void call_timer_summarize(struct rank_summary *summary);
void call_timer_summarize_site(int64_t number, struct site_summary *summary);
