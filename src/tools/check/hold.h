/* Finding the sends that work only because they are buffered.
 *
 * A standard send leaves as it always does, but is held: its request stays incomplete until a
 * receipt says that the message has been matched. If that deadlocks the job, the held sends are let
 * go and the program goes on. One that the program has then gone past is reported when its receipt
 * comes after all; if none comes, buffering was not what it lacked.
 *
 * A hold is named by its peer and the number in its message's stamp (p2p/message_metadata.h). */
#pragma once

#include "p2p/peer.h"
#include "p2p/request.h"
#include "tools/check/site.h"

struct hold_name {
    struct weft_peer *peer; /* NULL for a send that is not held */
    uint32_t number;
};

void holds_init(void);
int holds_start(void);

/* False once the site has been found out, or has too often kept the program waiting in vain. */
bool hold_is_due(const struct site *site);

/* For the next message to the peer. */
int hold_open(struct weft_peer *peer, struct site *site, int tag, struct hold_name *name);

/* Makes the complete request incomplete again, unless the receipt is here. */
void hold_request(struct hold_name name, struct request *request);

/* Waits for the receipt. */
void hold_await(struct hold_name name);

/* The program has seen the request complete. */
void hold_pass(struct hold_name name);

/* Completes the request, if there is one, and takes no more interest in the message. */
void hold_close(struct hold_name name);

/* For calls that poll: lets go of the sends that have been held for too long. Deadlock detection
 * does that only for a rank to which nothing at all happens. */
void holds_review(void);

/* The receiving side. Receipts are gathered, and leave at the end of the poll or with
 * receipts_flush. `received` is false for a message that is dropped. */
void receipt_give(struct weft_peer *peer, uint32_t number, bool received);
void receipts_flush(void);
