/* Sockets and timers behind the one descriptor that Weft sleeps on. */
#pragma once

#include "base/list.h"

#include <sys/epoll.h>

struct tcp_watch {
    int descriptor;
    uint32_t events; /* of epoll; 0 while it is not watched */
    /* May close its own socket and no other, since their events may have been fetched already. */
    void (*ready)(struct tcp_watch *watch, uint32_t events);
};

struct tcp_timer {
    struct list link; /* next is NULL while it is not set */
    int64_t due;
    void (*expire)(struct tcp_timer *timer); /* may close any socket */
};

/* Both leave the cause of a failure in errno. Only starting to watch can fail. */
bool tcp_events_open(void);
bool tcp_watch_for(struct tcp_watch *watch, uint32_t events);

void tcp_events_close(void);
int tcp_events_descriptor(void);

/* Handles what is ready, and says whether anything was. */
bool tcp_events_poll(void);

/* Does nothing if the descriptor is -1, which it is afterwards. */
void tcp_watch_close(struct tcp_watch *watch);

/* Replaces an earlier setting. */
void tcp_timer_set(struct tcp_timer *timer, int64_t delay);
void tcp_timer_cancel(struct tcp_timer *timer);

static inline bool tcp_timer_is_set(const struct tcp_timer *timer)
{
    return timer->link.next != NULL;
}

/* After a call has failed: if that was for want of descriptors, asks for more. Keeps errno. */
bool tcp_raise_descriptor_limit(void);

/* True in a child of fork, which must not touch the connections that it shares with its parent. */
bool tcp_is_forked(void);
