#include "tools/profile/call_timer.h"

#include "base/clock.h"
#include "base/error.h"
#include "bootstrap/bootstrap.h"
#include "diagnostics/call_site.h"
#include "diagnostics/profile/file_activity.h"
#include "tools/profile/timeline.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

enum { SLOT_BITS = 14, SLOTS = 1 << SLOT_BITS };

/* A program that tests again within this time has done nothing in between but wait. */
enum { POLLING_GAP = MICROSECOND };

/* A rank lacks CPUs if it waits for one for more than a tenth of its run. */
enum { OVERSUBSCRIBED_PART = 10 };

struct timed_site {
    const char *function;
    const void *caller;
};

static struct timed_site_table {
    uint16_t slots[SLOTS]; /* a hash table of site numbers, counted from 1 */
    struct timed_site sites[SITE_LIMIT];
} * table;

static int64_t without_cpu_before;
static int64_t end_of_failed_test; /* 0 unless the latest call found nothing to do */

/* How long the main thread has been ready to run but had no CPU; 0 if the kernel does not say. */
static int64_t time_without_cpu(void)
{
    long long time = 0;
    FILE *file = fopen("/proc/self/schedstat", "re");
    if (!file)
        return 0;
    int found = fscanf(file, "%*s %lld", &time);
    fclose(file);
    return found == 1 ? time : 0;
}

int call_timer_create(void)
{
    table = calloc(1, sizeof *table);
    return table ? 0 : fail_no_memory("the profile");
}

void call_timer_start(void)
{
    without_cpu_before = time_without_cpu();
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    own_record->summary.wall_start = wall.tv_sec * SECOND + wall.tv_nsec;
    own_record->summary.start = clock_now();
    own_record->summary.oversubscribed = this_job.oversubscribed; /* until it is measured */
}

static uint16_t *slot_for(const char *function, const void *caller)
{
    uint64_t hash = ((uintptr_t)caller ^ (uintptr_t)function << 16) * 0x9e3779b97f4a7c15;
    for (size_t slot = hash >> (64 - SLOT_BITS);; slot = (slot + 1) % SLOTS) {
        int number = table->slots[slot];
        if (!number || (table->sites[number - 1].caller == caller &&
                        table->sites[number - 1].function == function))
            return &table->slots[slot];
    }
}

/* At once, since the rank may end without warning. */
static COLD int add_site(const char *function, const void *caller)
{
    int number = (int)own_record->summary.site_count;
    assert(number < SITE_LIMIT);
    table->sites[number] = (struct timed_site){function, caller};
    struct site_summary *site = &own_record->sites[number];
    struct code_address address = source_address(caller);
    site->offset = address.offset;
    snprintf(site->object, sizeof site->object, "%s", address.object);
    snprintf(site->function, sizeof site->function, "%s", function);
    own_record->summary.site_count++;
    return number;
}

/* MPI has fewer functions than the table has room for beyond PLACE_LIMIT. */
static int site_number(const char *function, const void *caller)
{
    uint16_t *slot = slot_for(function, caller);
    if (!*slot && own_record->summary.site_count >= PLACE_LIMIT && caller)
        return site_number(function, NULL);
    if (!*slot)
        *slot = (uint16_t)(add_site(function, caller) + 1);
    return *slot - 1;
}

NOINLINE void call_timer_begin(struct timed_call *call)
{
    int64_t now = clock_now();
    wait_time_end_at(now); /* of an outer call, which is running the program's callback */
    *call = (struct timed_call){.start = now,
                                .waited_before = waiting.total,
                                .site = site_number(current_call.name, call_site_here()),
                                .track = timeline_take_track(),
                                .file = -1,
                                .outer_copy = waiting_copy,
                                .peer = NO_PEER};
    if (own_record->in_mpi.under_way > 0)
        own_record->summary.overlapped = true;
    busy_time_begin(&own_record->in_mpi, now);
    if (call->track == NO_TRACK)
        return;
    struct open_call *open = &own_record->open_calls[call->track];
    *open = (struct open_call){now, call->site, waiting.total, waiting};
    waiting_copy = &open->waiting;
}

void call_timer_note_file(struct timed_call *call, const char *name)
{
    call->file = file_activity_begin(name);
}

/* Whether the call continues a loop of tests or probes that find nothing. */
static bool is_polling(const struct timed_call *call)
{
    const struct busy_time *in_mpi = &own_record->in_mpi;
    return waiting.since && in_mpi->under_way == 1 && call->start == in_mpi->since &&
           call->start - end_of_failed_test < POLLING_GAP;
}

NOINLINE void call_timer_end(const struct timed_call *call)
{
    waiting_copy = call->outer_copy;
    if (own_record->stop)
        return;
    assert(own_record->in_mpi.under_way > 0);
    if (call->file >= 0)
        file_activity_end(call->file);
    int64_t now = clock_now(), start = call->start;
    bool polling = is_polling(call);
    if (polling)
        start = own_record->in_mpi.since = end_of_failed_test;
    end_of_failed_test = waiting.since ? now : 0;
    wait_time_end_at(now);
    busy_time_end(&own_record->in_mpi, now);
    if (call->track != NO_TRACK)
        own_record->open_calls[call->track].start = 0;

    int64_t waited = polling ? now - start : waiting.total - call->waited_before;
    struct timeline_event event = {.start = start,
                                   .end = now,
                                   .cost = {1, now - start, waited, call->bytes},
                                   .site = call->site,
                                   .peer = call->peer,
                                   .track = call->track};
    call_cost_add(&own_record->sites[event.site].cost, &event.cost);
    timeline_add(&event);
    own_record->summary.event_count = timeline.count;
    own_record->summary.resolution = timeline.resolution;
    if (event.cost.time > MICROSECOND) /* a shorter call has done nothing with a GPU */
        own_record->summary.counters = counters;
}

void call_timer_stop(void)
{
    struct rank_summary *summary = &own_record->summary;
    summary->counters = counters;
    rank_record_stop(own_record, clock_now());
    summary->oversubscribed = time_without_cpu() - without_cpu_before >
                              (own_record->stop - summary->start) / OVERSUBSCRIBED_PART;
}
