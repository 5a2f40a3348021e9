/* However many calls a timeline is given, it keeps its size, all of their costs, and the long ones.
 */
#include "tools/profile/timeline.h"

#include "base/clock.h"
#include "check.h"

enum { CALLS = 100000, THREADS = 3, LONG_CALL_EVERY = 20000, LONG_SITE = 9 };

static int64_t now;
static struct cost total;

static void end_call(struct event *call, bool is_long)
{
    now += is_long ? (int64_t)100 * SECOND : 1 + random_below(5 * MICROSECOND);
    call->end = now;
    call->site = is_long ? LONG_SITE : (int)random_below(3);
    call->cost = (struct cost){1, now - call->start, random_below(2), random_below(100)};
    cost_add(&total, &call->cost);
    timeline_add(call);
    CHECK(timeline.count <= FEWEST_EVENTS);
}

static void begin_call(struct event *call)
{
    now += random_below(MICROSECOND);
    *call = (struct event){.start = now, .track = timeline_take_track()};
    CHECK(call->track >= 0 && call->track < THREADS);
}

int main(void)
{
    struct event calls[THREADS];
    CHECK_EQUAL(timeline_start(1), 0);
    for (int thread = 0; thread < THREADS; thread++)
        begin_call(&calls[thread]);
    for (int i = 1; i <= CALLS; i++) {
        struct event *call = &calls[random_below(THREADS)];
        end_call(call, i % LONG_CALL_EVERY == 0);
        begin_call(call);
    }

    struct cost kept = {0};
    int64_t ends[THREADS] = {0};
    int long_calls = 0;
    for (const struct event *each = timeline.events; each < timeline.events + timeline.count;
         each++) {
        CHECK(each->start >= ends[each->track]);
        CHECK(each->cost.calls == 1 || each->end - each->start <= timeline.resolution);
        ends[each->track] = each->end;
        long_calls += each->site == LONG_SITE && each->cost.calls == 1;
        cost_add(&kept, &each->cost);
    }
    CHECK(memcmp(&kept, &total, sizeof total) == 0);
    CHECK_EQUAL(long_calls, CALLS / LONG_CALL_EVERY);
    return 0;
}
