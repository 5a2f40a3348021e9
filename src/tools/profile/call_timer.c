#include "tools/profile/call_timer.h"

#include "base/clock.h"
#include "base/error.h"
#include "diagnostics/call_site.h"
#include "diagnostics/current_call.h"
#include "diagnostics/wait_time.h"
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
    struct call_cost cost;
};

static struct timed_site_table {
    uint16_t slots[SLOTS]; /* a hash table of site numbers, counted from 1 */
    int count;
    struct timed_site sites[SITE_LIMIT];
} * table;

static int64_t started, stopped, without_cpu_before;
static int open_calls;
static bool overlapped;
static int64_t inside_since, time_inside; /* with at least one call open */
static int64_t end_of_failed_test;        /* 0 unless the latest call found nothing to do */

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

int call_timer_start(void)
{
    table = calloc(1, sizeof *table);
    if (!table)
        return fail_no_memory("the profile");
    without_cpu_before = time_without_cpu();
    started = clock_now();
    return 0;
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

/* MPI has fewer functions than the table has room for beyond PLACE_LIMIT. */
static int site_number(const char *function, const void *caller)
{
    uint16_t *slot = slot_for(function, caller);
    if (!*slot && table->count >= PLACE_LIMIT && caller)
        return site_number(function, NULL);
    if (!*slot) {
        assert(table->count < SITE_LIMIT);
        table->sites[table->count] = (struct timed_site){.function = function, .caller = caller};
        *slot = (uint16_t)++table->count;
    }
    return *slot - 1;
}

NOINLINE void call_timer_begin(struct timed_call *call)
{
    int64_t now = clock_now();
    wait_time_end_at(now); /* of an outer call, which is running the program's callback */
    *call = (struct timed_call){.start = now,
                                .waited_before = waiting.total,
                                .track = timeline_take_track(),
                                .peer = NO_PEER};
    if (open_calls++ == 0)
        inside_since = now;
    else
        overlapped = true;
}

/* Whether the call continues a loop of tests or probes that find nothing. */
static bool is_polling(const struct timed_call *call)
{
    return waiting.since && open_calls == 1 && call->start == inside_since &&
           call->start - end_of_failed_test < POLLING_GAP;
}

NOINLINE void call_timer_end(const struct timed_call *call)
{
    if (stopped)
        return;
    assert(open_calls > 0);
    int64_t now = clock_now(), start = call->start;
    bool polling = is_polling(call);
    if (polling)
        start = inside_since = end_of_failed_test;
    end_of_failed_test = waiting.since ? now : 0;
    wait_time_end_at(now);
    if (--open_calls == 0)
        time_inside += now - inside_since;

    int64_t waited = polling ? now - start : waiting.total - call->waited_before;
    struct timeline_event event = {.start = start,
                                   .end = now,
                                   .cost = {1, now - start, waited, call->bytes},
                                   .site = site_number(current_call.name, call_site(&current_call)),
                                   .peer = call->peer,
                                   .track = call->track};
    call_cost_add(&table->sites[event.site].cost, &event.cost);
    timeline_add(&event);
}

void call_timer_stop(void)
{
    stopped = clock_now();
}

void call_timer_summarize(struct rank_summary *summary)
{
    assert(stopped);
    struct call_cost all = {0};
    for (int number = 0; number < table->count; number++)
        call_cost_add(&all, &table->sites[number].cost);
    /* Calls that overlap add up to more than the time that passed. */
    double share_waiting = (double)all.waiting / (double)MAX(all.time, 1);
    summary->start = started;
    summary->computing = stopped - started - time_inside;
    summary->waiting = (int64_t)(share_waiting * (double)time_inside);
    summary->transfer = time_inside - summary->waiting;
    summary->site_count = table->count;
    summary->oversubscribed =
        time_without_cpu() - without_cpu_before > (stopped - started) / OVERSUBSCRIBED_PART;
    summary->overlapped = overlapped;
}

void call_timer_summarize_site(int64_t number, struct site_summary *summary)
{
    const struct timed_site *site = &table->sites[number];
    struct code_address address = source_address(site->caller);
    *summary = (struct site_summary){.cost = site->cost, .offset = address.offset};
    snprintf(summary->object, sizeof summary->object, "%s", address.object);
    snprintf(summary->function, sizeof summary->function, "%s", site->function);
}
