/* However many calls a timeline is given, it keeps its size, all of their costs, and the long ones.
 */
#include "tools/profile/timeline.h"

#include "base/clock.h"
#include "check.h"

enum { CALLS = 100000, THREADS = 3, LONG_CALL_EVERY = 20000, LONG_SITE = 9 };

static int64_t now;
static struct call_cost total;

static void end_call(struct timeline_event *call, bool is_long)
{
    now += is_long ? (int64_t)100 * SECOND : 1 + random_below(5 * MICROSECOND);
    call->end = now;
    call->site = is_long ? LONG_SITE : (int)random_below(3);
    call->cost = (struct call_cost){1, now - call->start, random_below(2), random_below(100)};
    call_cost_add(&total, &call->cost);
    timeline_add(call);
    CHECK(timeline.count <= FEWEST_EVENTS);
}

static void begin_call(struct timeline_event *call)
{
    now += random_below(MICROSECOND);
    *call = (struct timeline_event){.start = now, .track = timeline_take_track()};
    CHECK(call->track >= 0 && call->track < THREADS);
}

int main(void)
{
    struct timeline_event calls[THREADS];
    static struct timeline_event events[FEWEST_EVENTS];
    timeline_start(events, FEWEST_EVENTS);
    for (int thread = 0; thread < THREADS; thread++)
        begin_call(&calls[thread]);
    for (int i = 1; i <= CALLS; i++) {
        struct timeline_event *call = &calls[random_below(THREADS)];
        end_call(call, i % LONG_CALL_EVERY == 0);
        begin_call(call);
    }

    struct call_cost kept = {0};
    int64_t ends[THREADS] = {0};
    int long_calls = 0;
    for (const struct timeline_event *each = timeline.events;
         each < timeline.events + timeline.count; each++) {
        CHECK(each->start >= ends[each->track]);
        CHECK(each->cost.calls == 1 || each->end - each->start <= timeline.resolution);
        ends[each->track] = each->end;
        long_calls += each->site == LONG_SITE && each->cost.calls == 1;
        call_cost_add(&kept, &each->cost);
    }
    CHECK(memcmp(&kept, &total, sizeof total) == 0);
    CHECK_EQUAL(long_calls, CALLS / LONG_CALL_EVERY);
    return 0;
}
