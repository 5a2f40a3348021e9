/* All that a rank records for its profile, in one piece of memory without pointers. Under mpiexec
 * the rank's agent maps it too, and so has it however the rank ends. */
#pragma once

#include "diagnostics/profile/summary.h"
#include "diagnostics/wait_time.h"

#include <limits.h>

/* Once a rank has called from this many places, later ones count as unknown. */
enum { PLACE_LIMIT = 4096, SITE_LIMIT = PLACE_LIMIT + 1024 };

/* Of a rank. The last stands for all further ones. */
enum { FILE_LIMIT = 1024 };

/* Adds up the time in which at least one of something was under way. */
struct busy_time {
    int64_t total, since;
    int64_t under_way;
};

static inline void busy_time_begin(struct busy_time *busy, int64_t now)
{
    if (busy->under_way == 0)
        busy->since = now;
    busy->under_way++;
}

static inline void busy_time_end(struct busy_time *busy, int64_t now)
{
    if (--busy->under_way == 0)
        busy->total += now - busy->since;
}

struct open_call {
    int64_t start; /* 0 if there is no such call */
    int64_t site, waited_before;
    struct wait_time waiting; /* a copy of its thread's */
};

/* Which files rank 0 has been asked for. */
struct profile_request {
    char program[NAME_MAX + 1];
    char page[PATH_MAX], trace[PATH_MAX]; /* absolute, or "" if that file is not wanted */
};

struct rank_record {
    uint64_t own_size;    /* sizeof this struct, by which versions tell each other apart */
    int64_t is_delivered; /* rank 0 has written the files, as far as this rank knows */
    int64_t stop;         /* 0 while the clock runs */
    struct profile_request job;
    struct rank_summary summary;
    struct busy_time in_mpi, in_files, in_file[FILE_LIMIT];
    struct open_call open_calls[TRACKS];
    struct site_summary sites[SITE_LIMIT];
    struct file_summary files[FILE_LIMIT];
    int64_t event_capacity;         /* 0 without a trace */
    struct timeline_event events[]; /* those, and room for the open calls */
};

/* In a rank that keeps a profile. */
extern struct rank_record *own_record;

static inline size_t rank_record_size(int64_t event_capacity)
{
    return sizeof(struct rank_record) + (event_capacity + TRACKS) * sizeof(struct timeline_event);
}

/* Makes own_record. Only the pages that are written take memory. Gives the descriptor by which
 * another process can map it, or -1. */
int rank_record_create(int64_t event_capacity, int *descriptor);

/* Stops the clock, if it runs, and works out the summary's times. */
void rank_record_stop(struct rank_record *record, int64_t now);

/* For the record of a rank that may have ended at any instruction, and mapped at that size: ends
 * its open calls, and stops it. False if the record makes no sense. */
bool rank_record_recover(struct rank_record *record, size_t size, int64_t now);
