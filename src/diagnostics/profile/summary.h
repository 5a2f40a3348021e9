/* What a rank records about its run. These are also the wire forms. Times are
 * nanoseconds. */
#pragma once

#include "base/counter.h"

enum {
    MAP_SIDE = 64,     /* beyond this many ranks, neighbours share a row and a column of the map */
    SIZE_CLASSES = 17, /* see size_class_of */
    HOST_NAME_SIZE = 72,
    FUNCTION_NAME_SIZE = 48,
    OBJECT_PATH_SIZE = 1024,
    FILE_NAME_SIZE = 256, /* of a longer name, the end is kept */
    SMALL_ACCESS = 64 * KIB,
    TRACKS = 32, /* so many calls of a rank at once are told apart */
    NO_PEER = -1,
};

struct call_cost {
    int64_t calls;
    int64_t time;    /* inside them */
    int64_t waiting; /* a part of `time` */
    int64_t bytes;   /* that they sent or fetched */
};

static inline void call_cost_add(struct call_cost *sum, const struct call_cost *part)
{
    sum->calls += part->calls;
    sum->time += part->time;
    sum->waiting += part->waiting;
    sum->bytes += part->bytes;
}

struct size_class {
    int64_t messages, bytes;
};

struct traffic_totals {
    int64_t sent[MAP_SIDE], fetched[MAP_SIDE]; /* bytes, by the peer's rank / map_step */
    int64_t targeted[MAP_SIDE];                /* one-sided operations, likewise */
    struct size_class sizes[SIZE_CLASSES];
    int64_t most_sent, most_sent_to; /* the bytes and the rank */
};

static inline int map_step(int ranks)
{
    return (ranks + MAP_SIDE - 1) / MAP_SIDE;
}

static inline int map_cells(int ranks)
{
    return (ranks + map_step(ranks) - 1) / map_step(ranks);
}

/* Class c is for up to 4^c bytes, and the last for all that is longer. */
static inline int size_class_of(int64_t bytes)
{
    int bits = bytes <= 1 ? 0 : 64 - __builtin_clzll((uint64_t)bytes - 1);
    return MIN((bits + 1) / 2, SIZE_CLASSES - 1);
}

struct rank_summary {
    int64_t start;      /* on the rank's own clock */
    int64_t wall_start; /* the same moment as the time of day */
    int64_t computing, waiting, transfer;
    int64_t file_time; /* with any file busy */
    struct traffic_totals traffic;
    struct counters counters;
    int64_t site_count, file_count, event_count;
    int64_t resolution;     /* of its timeline */
    int32_t oversubscribed; /* it often had to wait for a CPU */
    int32_t overlapped;     /* it was in several calls at once */
    char host[HOST_NAME_SIZE];
};

/* One MPI function, as called from one place. */
struct site_summary {
    struct call_cost cost;
    int64_t unfinished; /* of those calls, the ones in which the rank ended */
    uint64_t offset;    /* with `object`, a struct code_address */
    char function[FUNCTION_NAME_SIZE];
    char object[OBJECT_PATH_SIZE];
};

static inline void site_summary_terminate(struct site_summary *site)
{
    site->object[OBJECT_PATH_SIZE - 1] = '\0';
    site->function[FUNCTION_NAME_SIZE - 1] = '\0';
}

/* A read or write counts if it moves anything. */
struct file_traffic {
    int64_t bytes_read, bytes_written;
    int64_t reads, writes;
    int64_t small_accesses; /* of less than SMALL_ACCESS */
};

struct file_summary {
    struct file_traffic traffic;
    int64_t time;              /* with a call on it, or an access to it, under way */
    char name[FILE_NAME_SIZE]; /* as the program gave it; "" for those beyond the limit */
};

/* One call in a timeline, or several that follow each other on a track. */
struct timeline_event {
    int64_t start, end;
    struct call_cost cost;
    int32_t site;  /* the rank's number for it; of several, the site that took longest */
    int32_t peer;  /* the rank that it sent to or fetched from, or NO_PEER */
    int32_t track; /* calls that overlap are on different ones */
    int16_t mixed; /* the calls are from more than one site */
    int16_t unfinished;
};

/* For numbers from another process. */
static inline bool is_below(int64_t value, int64_t end)
{
    return value >= 0 && value < end;
}

static inline bool timeline_event_is_valid(const struct timeline_event *event,
                                           const struct rank_summary *summary)
{
    return is_below(event->site, summary->site_count) && is_below(event->track, TRACKS) &&
           event->start <= event->end;
}
