/* Times this rank's MPI calls, and sums them by call site in own_record. */
#pragma once

#include "diagnostics/profile/record.h"

/* On an entry point's stack. */
struct timed_call {
    int64_t start, waited_before;
    int site, track;
    int file;                     /* the number of the one that it keeps busy, or -1 */
    struct wait_time *outer_copy; /* waiting_copy of the call whose callback has made this one */
    int peer;                     /* these two are traffic.c's to set */
    int64_t bytes;
};

int call_timer_create(void);
void call_timer_start(void);

/* Around the core function. The call is the thread's current_call. */
void call_timer_begin(struct timed_call *call);
void call_timer_end(const struct timed_call *call);

/* After call_timer_begin: the call is on that file. */
void call_timer_note_file(struct timed_call *call, const char *name);

/* Completes the record's summary. */
void call_timer_stop(void);
