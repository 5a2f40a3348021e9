/* What `mpiexec --check` knows of a message: its sender info, and a number by which the sender
 * knows it. Without checking there is no sender info, and no hook runs. */
#pragma once

#include "p2p/protocol.h"
#include "p2p/request/request.h"

extern struct metadata_hooks {
    void (*matched)(struct weft_peer *peer, struct message_metadata metadata,
                    const struct request *receive, int tag, int64_t size);
    void (*dropped)(struct weft_peer *peer, struct message_metadata metadata, int tag,
                    int64_t size);
    void (*send_resumed)(void);
} metadata_hooks;

/* A call has waited for a device before it sends, so other threads may have sent meanwhile. */
static inline void metadata_resume_send(void)
{
    if (metadata_hooks.send_resumed)
        metadata_hooks.send_resumed();
}

/* Of a message that arrives now. Those to self have no sequence number, so the peer counts them. */
static inline struct message_metadata metadata_of(const struct weft_peer *peer,
                                                  const struct match_header *envelope)
{
    if (LIKELY(!peer->next_metadata.sender_info) || envelope_channel(envelope) != CHANNEL_USER)
        return (struct message_metadata){0};
    return (struct message_metadata){peer->next_metadata.sender_info,
                                     peer->next_metadata.number + envelope->sequence, false};
}

/* A message has met its receive or, if that is NULL, will never do so. */
static inline void metadata_matched(struct weft_peer *peer, struct message_metadata metadata,
                                    const struct request *receive, int tag, int64_t size)
{
    if (LIKELY(!metadata.sender_info))
        return;
    if (receive)
        metadata_hooks.matched(peer, metadata, receive, tag, size);
    else
        metadata_hooks.dropped(peer, metadata, tag, size);
}

static inline void metadata_matched_on_arrival(struct weft_peer *peer,
                                               const struct match_header *envelope,
                                               const struct request *receive, int64_t size)
{
    metadata_matched(peer, metadata_of(peer, envelope), receive, envelope->tag, size);
}
