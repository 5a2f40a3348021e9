/* Heartbeats between neighbours in the tree, since a host that loses power or its cable closes no
 * connection. A thread sends them, because a file system can keep the event loop waiting for
 * minutes. Silence is counted in turns of that loop, so time spent stalled or suspended is not. */
#pragma once

#include "launcher/tree/link.h"

struct pulse {
    struct event_timer timer;
    int silent_seconds;
    bool excused;                        /* the neighbour has announced its silence */
    void (*ticked)(struct pulse *pulse); /* once a second */

    struct link *link;
    struct pulse *next;
};

void pulse_start(struct pulse *pulse, void (*ticked)(struct pulse *pulse));
void pulse_stop(struct pulse *pulse);

/* Once the neighbour can take messages. The pulse and the link must last as long as the process. */
void pulse_beat_on(struct pulse *pulse, struct link *link);

/* Whether the silence has exceeded a limit in seconds. A limit of 0 is none. */
static inline bool pulse_is_overdue(const struct pulse *pulse, int limit)
{
    return limit > 0 && pulse->silent_seconds > limit;
}

static inline void pulse_heard(struct pulse *pulse)
{
    pulse->silent_seconds = 0;
}
