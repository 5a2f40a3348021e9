/* The event loop of the launcher and of each agent: descriptors and timers, on one thread. */
#pragma once

#include "base/clock.h"
#include "base/list.h"

#include <poll.h>

struct watch {
    int descriptor;
    void (*ready)(struct watch *watch);
    int events; /* what is being waited for */
};

/* Waits for POLLIN, POLLOUT or both; 0 stops, as it must before the descriptor is closed. */
void watch_for(struct watch *watch, int events);

/* Stops watching, closes the descriptor unless it is -1, and sets it to that. */
void watch_close(struct watch *watch);

/* True if the descriptor is ready now, as files always are; otherwise waits for it. */
bool watch_unless_ready(struct watch *watch, int events);

struct timer {
    void (*expired)(struct timer *timer);
    int64_t deadline;
    struct list link; /* zeroed unless it runs */
};

/* Starts or restarts a timer. The delay is in nanoseconds. */
void timer_start(struct timer *timer, int64_t delay);
void timer_stop(struct timer *timer);

/* Waits for something to happen, and acts on it. */
void loop_turn(void);
