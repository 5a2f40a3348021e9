/* This rank's calls in the order in which they ended, in a fixed amount of memory. When that is
 * full, calls that together span no more than the resolution are joined, and the resolution doubles
 * until half is free. So the timeline covers the whole run, and long calls stay as they were. */
#pragma once

#include "diagnostics/profile/summary.h"

enum { NO_TRACK = -1, FEWEST_EVENTS = 256 };

extern struct timeline {
    struct timeline_event *events;
    int64_t count, capacity;
    int64_t resolution;
} timeline;

/* The capacity is at least FEWEST_EVENTS, or 0 if no trace is wanted. */
void timeline_start(struct timeline_event *events, int64_t capacity);

/* For a call that begins. NO_TRACK leaves it out of the timeline. */
int timeline_take_track(void);

/* Also gives the event's track back. */
void timeline_add(const struct timeline_event *event);
