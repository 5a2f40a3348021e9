#include "diagnostics/profile/trace.h"

#include "base/clock.h"
#include "diagnostics/profile/text.h"

#include <inttypes.h>

/* Viewers take process 0 for the kernel's idle task, and want thread numbers to be unique. */
static int process_of(int rank)
{
    return rank + 1;
}

static int thread_of(int rank, int track)
{
    return process_of(rank) + track * (1 << 24);
}

void trace_begin(FILE *out, const struct job_profile *profile)
{
    fputs("{\"displayTimeUnit\":\"ns\",\"otherData\":{\"program\":\"", out);
    write_json(out, profile->program);
    fprintf(out, "\",\"finished\":%s},\"traceEvents\":[", profile->ended_early ? "false" : "true");
}

static void name_rank(FILE *out, int rank, const struct rank_summary *summary)
{
    fprintf(out,
            "%s\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,"
            "\"args\":{\"name\":\"rank %d on ",
            rank == 0 ? "" : ",", process_of(rank), rank);
    write_json(out, summary->host);
    if (summary->resolution > 0)
        fprintf(out, " (calls within %s are joined)", as_time(summary->resolution).text);
    fputs("\"}}", out);
}

static void name_track(FILE *out, int rank, int track)
{
    fprintf(out,
            ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%d,\"tid\":%d,"
            "\"args\":{\"name\":\"%s\"}}",
            process_of(rank), thread_of(rank, track), track == 0 ? "MPI" : "MPI, at the same time");
}

static void write_microseconds(FILE *out, const char *key, int64_t time)
{
    fprintf(out, ",\"%s\":%" PRId64 ".%03d", key, time / MICROSECOND, (int)(time % MICROSECOND));
}

static void write_event(FILE *out, int rank, const struct timeline_event *event,
                        struct profile_site *site, int64_t origin)
{
    /* A rank may leave MPI_Init before rank 0, and viewers drop what lies before time 0. */
    int64_t start = MAX(event->start - origin, 0), end = MAX(event->end - origin, start);
    fprintf(out, ",\n{\"ph\":\"X\",\"pid\":%d,\"tid\":%d,\"name\":\"", process_of(rank),
            thread_of(rank, event->track));
    write_json(out, site->function);
    fputs(event->mixed ? " and others\"" : "\"", out);
    write_microseconds(out, "ts", start);
    write_microseconds(out, "dur", end - start);
    fputs(",\"args\":{\"at\":\"", out);
    write_json(out, profile_site_place(site));
    fputc('"', out);
    write_microseconds(out, "waiting_us", event->cost.waiting);
    if (event->cost.calls > 1) {
        write_microseconds(out, "in_mpi_us", event->cost.time);
        fprintf(out, ",\"calls\":%" PRId64, event->cost.calls);
    }
    if (event->cost.bytes > 0)
        fprintf(out, ",\"bytes\":%" PRId64, event->cost.bytes);
    if (event->peer != NO_PEER)
        fprintf(out, ",\"peer\":%d", event->peer);
    fputs(event->unfinished ? ",\"unfinished\":true}}" : "}}", out);
}

void trace_add_rank(FILE *out, int rank, const struct rank_summary *summary,
                    const struct timeline_event *events, struct profile_site *const *sites,
                    int64_t origin)
{
    bool named[TRACKS] = {false};
    name_rank(out, rank, summary);
    for (const struct timeline_event *event = events; event < events + summary->event_count;
         event++) {
        if (!named[event->track])
            name_track(out, rank, event->track);
        named[event->track] = true;
        write_event(out, rank, event, sites[event->site], origin);
    }
}

void trace_end(FILE *out)
{
    fputs("\n]}\n", out);
}
