/* An event loop: descriptors, watched with epoll, and timers. One thread uses a loop at a time.
 *
 * Watches and timers live inside their owners, so the loop allocates nothing. A callback may start,
 * stop, close and then free any watch or timer, including its own. */
#pragma once

#include "base/compiler.h"

#include <sys/epoll.h>
#include <sys/types.h>

struct event_watch {
    int descriptor;
    void (*ready)(struct event_watch *watch);
    uint32_t events;  /* of epoll; 0 while it is not watched */
    uint32_t revents; /* what has happened, for `ready` to read */
};

/* Set `expired`, and zero the rest. */
struct event_timer {
    void (*expired)(struct event_timer *timer);
    int64_t deadline;
    uint64_t serial; /* orders equal deadlines; 0 unless it runs */
    /* A node of a pairing heap. The `previous` of a first child is its parent. */
    struct event_timer *child, *next, *previous;
};

enum { EVENT_BATCH_SIZE = 64 };

struct event_loop {
    int descriptor; /* of epoll */
    pid_t owner;
    struct event_watch timerfd; /* only in a polled loop */
    struct event_timer *earliest;
    uint64_t timers_started;
    int batch_size;
    struct epoll_event batch[EVENT_BATCH_SIZE];
};

/* A loop that is not open yet. Timers may be started already unless it will be polled. */
#define EVENT_LOOP_INITIALIZER                                                                     \
    {                                                                                              \
        .descriptor = -1, .timerfd.descriptor = -1                                                 \
    }

enum event_loop_mode {
    EVENT_LOOP_BLOCKING, /* for event_loop_wait */
    EVENT_LOOP_POLLED,   /* for event_loop_poll; timers too make the loop's descriptor readable */
};

/* Leaves the cause of a failure in errno. The loop may be closed either way. */
bool event_loop_open(struct event_loop *loop, enum event_loop_mode mode);
void event_loop_close(struct event_loop *loop);

/* Sleeps until something happens, and handles it. False, with errno, if it cannot wait. */
bool event_loop_wait(struct event_loop *loop);

/* Handles what is ready, and says whether anything was. Unless a timer is due, this makes one
 * system call and does not read the clock. */
bool event_loop_poll(struct event_loop *loop);

/* True in a child of fork, which shares the epoll set with its parent and must not change it. */
bool event_loop_is_inherited(const struct event_loop *loop);

/* Waits for EPOLLIN, EPOLLOUT or both. 0 stops, as it must before the descriptor is closed. Leaves
 * the cause of a failure in errno. */
bool event_watch_set(struct event_loop *loop, struct event_watch *watch, uint32_t events);

/* Stops watching and closes the descriptor, unless it is -1, which it is afterwards. */
void event_watch_close(struct event_loop *loop, struct event_watch *watch);

/* Starts or restarts a timer. The delay is in nanoseconds. Both take amortized logarithmic time. */
void event_timer_start(struct event_loop *loop, struct event_timer *timer, int64_t delay);
void event_timer_stop(struct event_loop *loop, struct event_timer *timer);

static inline bool event_timer_is_running(const struct event_timer *timer)
{
    return timer->serial != 0;
}
