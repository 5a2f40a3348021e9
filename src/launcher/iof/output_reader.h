/* Reads a child's output, and sends it to the launcher in whole lines. An unfinished line goes
 * when it has grown very long, or after a short silence if somebody may be waiting to see it. */
#pragma once

#include "launcher/tree/link.h"

struct stream {
    enum message_type type; /* MESSAGE_STDOUT or MESSAGE_STDERR */
    int rank;               /* PARTY_LAUNCHER for a remote shell */
    const char *host;       /* a remote shell's lines are reported under this name */

    struct event_watch watch;
    struct buffer unfinished;
    struct event_timer silence;
    struct list link; /* among the open streams; zeroed once closed */
};

/* Returns the end that the child writes to: a pipe or a terminal. -1, with errno set, on failure.
 */
int stream_open(struct stream *stream, bool terminal);

/* Sends everything that the child has written so far. */
void stream_drain(struct stream *stream);

/* Drains it first. Does nothing unless it is open. */
void stream_close(struct stream *stream);

static inline bool stream_is_open(const struct stream *stream)
{
    return stream->link.next;
}

/* While there is a reason to hold them, streams are left unread, which makes their writers wait. */
enum hold_reason { HOLD_FOR_CONSOLE = 1, HOLD_FOR_LINK = 2 };
void streams_hold(enum hold_reason reason, bool hold);
bool streams_are_held(enum hold_reason reasons);
