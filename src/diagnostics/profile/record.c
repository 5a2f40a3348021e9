#include "diagnostics/profile/record.h"

#include "base/error.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

struct rank_record *own_record;

/* A size beyond the limit on files would raise SIGXFSZ. */
static int create_shareable(size_t size)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size > limit.rlim_cur)
        return -1;
    int descriptor = memfd_create("weft-profile", MFD_CLOEXEC);
    if (descriptor < 0 || ftruncate(descriptor, (off_t)size) == 0)
        return descriptor;
    close(descriptor);
    return -1;
}

int rank_record_create(int64_t event_capacity, int *descriptor)
{
    size_t size = rank_record_size(event_capacity);
    *descriptor = create_shareable(size);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        *descriptor < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, *descriptor, 0);
    if (memory == MAP_FAILED) {
        if (*descriptor >= 0)
            close(*descriptor);
        return fail_no_memory(event_capacity > 0 ? "the trace" : "the profile");
    }
    own_record = memory;
    own_record->own_size = sizeof *own_record;
    own_record->event_capacity = event_capacity;
    return 0;
}

static int64_t total_until(const struct busy_time *busy, int64_t now)
{
    return busy->total + (busy->under_way > 0 ? MAX(now - busy->since, 0) : 0);
}

void rank_record_stop(struct rank_record *record, int64_t now)
{
    struct rank_summary *summary = &record->summary;
    record->stop = now = record->stop ? record->stop : now;
    struct call_cost all = {0};
    for (int64_t number = 0; number < summary->site_count; number++)
        call_cost_add(&all, &record->sites[number].cost);
    /* Calls that overlap add up to more than the time that passed. */
    double share_waiting = (double)all.waiting / (double)MAX(all.time, 1);
    int64_t inside = MIN(total_until(&record->in_mpi, now), now - summary->start);
    summary->computing = now - summary->start - inside;
    summary->waiting = (int64_t)(MIN(share_waiting, 1) * (double)inside);
    summary->transfer = inside - summary->waiting;
    summary->file_time = total_until(&record->in_files, now);
    for (int64_t number = 0; number < summary->file_count; number++)
        record->files[number].time = total_until(&record->in_file[number], now);
}

static bool has_valid_counts(const struct rank_record *record, size_t size)
{
    return size >= sizeof *record && record->own_size == sizeof *record &&
           is_below(record->event_capacity, (int64_t)size) &&
           rank_record_size(record->event_capacity) == size &&
           is_below(record->summary.event_count, record->event_capacity + 1) &&
           is_below(record->summary.site_count, SITE_LIMIT + 1) &&
           is_below(record->summary.file_count, FILE_LIMIT + 1);
}

/* A timeline is joined in place, so an end in the middle of that leaves events behind that lie
 * within earlier ones, and perhaps one with its new start and its old end. */
static void drop_stale_events(struct rank_record *record, int64_t ends[TRACKS])
{
    int64_t kept = 0;
    for (int64_t i = 0; i < record->summary.event_count; i++) {
        const struct timeline_event *event = &record->events[i];
        if (!timeline_event_is_valid(event, &record->summary) || event->start < ends[event->track])
            continue;
        ends[event->track] = event->end;
        record->events[kept++] = *event;
    }
    record->summary.event_count = kept;
}

static void end_open_call(struct rank_record *record, int track, int64_t now, bool is_traced)
{
    const struct open_call *call = &record->open_calls[track];
    int64_t waited = call->waiting.total - call->waited_before +
                     (call->waiting.since ? now - call->waiting.since : 0);
    struct call_cost cost = {1, now - call->start, MIN(MAX(waited, 0), now - call->start), 0};
    call_cost_add(&record->sites[call->site].cost, &cost);
    record->sites[call->site].unfinished++;
    if (is_traced)
        record->events[record->summary.event_count++] =
            (struct timeline_event){.start = call->start,
                                    .end = now,
                                    .cost = cost,
                                    .site = (int32_t)call->site,
                                    .peer = NO_PEER,
                                    .track = track,
                                    .unfinished = true};
}

bool rank_record_recover(struct rank_record *record, size_t size, int64_t now)
{
    if (!has_valid_counts(record, size))
        return false;
    now = record->stop ? record->stop : now;
    if (!is_below(record->summary.start, now))
        return false;
    int64_t ends[TRACKS] = {0};
    drop_stale_events(record, ends);
    for (int track = 0; track < TRACKS; track++) {
        const struct open_call *call = &record->open_calls[track];
        if (call->start > 0 && call->start <= now && call->start >= ends[track] &&
            is_below(call->site, record->summary.site_count))
            end_open_call(record, track, now, record->event_capacity > 0);
    }
    rank_record_stop(record, now);
    return true;
}
