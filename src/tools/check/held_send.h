/* Finds the sends that work only because they are buffered.
 *
 * A standard send leaves as usual, but is held: its request stays incomplete until the receiver
 * acknowledges that the message has been matched. If that deadlocks the job, the held sends are
 * released and the program goes on. A released send that the program has relied on is reported when
 * its ack does come. If no ack comes, the mistake was a missing receive, not buffering.
 *
 * A held send is identified by its peer and the number in its message's metadata
 * (p2p/matching/message_metadata.h). */
#pragma once

#include "p2p/peer/peer.h"
#include "p2p/request/request.h"
#include "tools/check/site.h"

struct held_send_id {
    struct weft_peer *peer; /* NULL for a send that is not held */
    uint32_t number;
};

void held_send_init(void);
int held_send_start(void);

/* False once the site is known to rely on buffering, or its held sends have timed out too often. */
bool held_send_is_wanted(const struct check_site *site);

/* Holds the next message to the peer. */
int held_send_open(struct weft_peer *peer, struct check_site *site, int tag,
                   struct held_send_id *id);

/* Makes the complete request incomplete again, unless the ack has arrived. */
void held_send_attach(struct held_send_id id, struct request *request);

/* Waits for the ack. */
void held_send_wait(struct held_send_id id);

/* The program has seen the request complete. */
void held_send_seen_complete(struct held_send_id id);

/* Completes the request, if there is one, and forgets the message. */
void held_send_close(struct held_send_id id);

/* For calls that poll: releases the sends that have been held for too long. The deadlock detector
 * does that only for a rank that is idle. */
void held_send_check_timeouts(void);

/* The receiving side. Acks are coalesced, and leave at the end of the poll or with
 * match_acks_flush. `received` is false for a message that is dropped. */
void match_ack_send(struct weft_peer *peer, uint32_t number, bool received);
void match_acks_flush(void);
