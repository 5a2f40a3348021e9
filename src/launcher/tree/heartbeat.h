/* Heartbeats between neighbours in the tree, since a host that loses power or its cable closes no
 * connection. A thread sends them, because a file system can keep the event loop waiting for
 * minutes. Silence is counted by a timer of that loop, so time spent blocked or suspended does not
 * count. */
#pragma once

#include "launcher/common/channel.h"

struct heartbeat {
    struct event_timer timer;
    int silent_seconds;
    bool suspended;                               /* the neighbour has announced its silence */
    void (*on_tick)(struct heartbeat *heartbeat); /* once a second */

    struct launcher_channel *channel;
    struct heartbeat *next;
};

void heartbeat_start(struct heartbeat *heartbeat, void (*on_tick)(struct heartbeat *heartbeat));
void heartbeat_stop(struct heartbeat *heartbeat);

/* Starts sending, once the neighbour can take messages. Both arguments must last as long as the
 * process. */
void heartbeat_send_on(struct heartbeat *heartbeat, struct launcher_channel *channel);

/* Whether the silence has exceeded a limit in seconds. A limit of 0 is none. */
static inline bool heartbeat_is_overdue(const struct heartbeat *heartbeat, int limit)
{
    return limit > 0 && heartbeat->silent_seconds > limit;
}

static inline void heartbeat_reset(struct heartbeat *heartbeat)
{
    heartbeat->silent_seconds = 0;
}
