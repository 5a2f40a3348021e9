/* What `mpiexec --check` knows of a message: its sender's postmark (check/postmark.h), and a number
 * by which the sender knows it. Without checking there is no postmark, and nothing here runs. */
#pragma once

#include "core/request.h"
#include "p2p/protocol.h"

extern struct stamp_hooks {
    void (*matched)(struct weft_peer *peer, struct stamp stamp, const struct request *receive,
                    int tag, int64_t size);
    void (*dropped)(struct weft_peer *peer, struct stamp stamp, int tag, int64_t size);
} stamp_hooks;

/* Of a message that arrives now. Those to self have no sequence number, so the peer counts them. */
static inline struct stamp stamp_of(const struct weft_peer *peer, const struct envelope *envelope)
{
    if (LIKELY(!peer->stamp.postmark) || envelope_channel(envelope) != CHANNEL_USER)
        return (struct stamp){0};
    return (struct stamp){peer->stamp.postmark, peer->stamp.number + envelope->sequence};
}

/* A message has met its receive or, if that is NULL, will never do so. */
static inline void stamp_settle(struct weft_peer *peer, struct stamp stamp,
                                const struct request *receive, int tag, int64_t size)
{
    if (LIKELY(!stamp.postmark))
        return;
    if (receive)
        stamp_hooks.matched(peer, stamp, receive, tag, size);
    else
        stamp_hooks.dropped(peer, stamp, tag, size);
}

static inline void stamp_settle_arrival(struct weft_peer *peer, const struct envelope *envelope,
                                        const struct request *receive, int64_t size)
{
    stamp_settle(peer, stamp_of(peer, envelope), receive, envelope->tag, size);
}
