#include "tools/profile/timeline.h"

#include "base/clock.h"

#include <assert.h>
#include <string.h>

struct timeline timeline;
static uint32_t free_tracks;
static struct timeline_event *latest[TRACKS];

void timeline_start(struct timeline_event *events, int64_t capacity)
{
    assert(capacity == 0 || capacity >= FEWEST_EVENTS);
    timeline = (struct timeline){.events = events, .capacity = capacity};
    free_tracks = UINT32_MAX;
}

int timeline_take_track(void)
{
    if (!free_tracks)
        return NO_TRACK;
    int track = __builtin_ctz(free_tracks);
    free_tracks &= ~(1u << track);
    return track;
}

/* A loop of failing tests is one wait, whatever the resolution. */
static bool continues_wait(const struct timeline_event *earlier, const struct timeline_event *later)
{
    return later->start == earlier->end && later->site == earlier->site && !earlier->mixed &&
           later->cost.waiting == later->cost.time;
}

static void join(struct timeline_event *earlier, const struct timeline_event *later)
{
    earlier->mixed = earlier->mixed || later->mixed || later->site != earlier->site;
    if (later->cost.time > earlier->cost.time)
        earlier->site = later->site;
    if (later->peer != earlier->peer)
        earlier->peer = NO_PEER;
    earlier->end = later->end;
    call_cost_add(&earlier->cost, &later->cost);
}

static void append(const struct timeline_event *event)
{
    struct timeline_event *earlier = latest[event->track];
    if (earlier &&
        (event->end - earlier->start <= timeline.resolution || continues_wait(earlier, event))) {
        join(earlier, event);
    } else {
        assert(timeline.count < timeline.capacity);
        latest[event->track] = &timeline.events[timeline.count++];
        memmove(latest[event->track], event, sizeof *event);
    }
}

/* At worst this leaves one event on each track. */
static void coarsen(void)
{
    while (timeline.count > timeline.capacity / 2) {
        int64_t count = timeline.count;
        timeline.resolution = MAX(2 * timeline.resolution, MICROSECOND);
        timeline.count = 0;
        memset(latest, 0, sizeof latest);
        for (int64_t i = 0; i < count; i++)
            append(&timeline.events[i]);
    }
}

void timeline_add(const struct timeline_event *event)
{
    if (event->track == NO_TRACK)
        return;
    assert(!(free_tracks & 1u << event->track));
    free_tracks |= 1u << event->track;
    if (timeline.capacity == 0)
        return;
    if (timeline.count == timeline.capacity)
        coarsen();
    append(event);
}
