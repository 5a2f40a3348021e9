/* Heartbeats between neighbours in the tree, since a host that loses power or its cable closes no
 * connection. Silence is counted in this process's own beats, so time spent suspended is not. */
#pragma once

#include "cli/mpiexec/link.h"

struct pulse {
    struct timer timer;
    struct link *link; /* NULL until the neighbour can take messages */
    int silent_seconds;
    bool excused; /* the neighbour has announced its silence */
    void (*fell_silent)(struct pulse *pulse);
};

/* Calls back after the job's host_timeout without a word from the neighbour. */
void pulse_start(struct pulse *pulse, void (*fell_silent)(struct pulse *pulse));
void pulse_stop(struct pulse *pulse);

static inline void pulse_beat_on(struct pulse *pulse, struct link *link)
{
    pulse->link = link;
    pulse->silent_seconds = 0;
}

static inline void pulse_heard(struct pulse *pulse)
{
    pulse->silent_seconds = 0;
}
