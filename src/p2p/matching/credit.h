/* Flow control. A sender spends credit on each eager message, and gets it back in batches as the
 * receiver consumes them. Without credit it sends only an RTS. */
#pragma once

#include "base/parameter.h"
#include "p2p/peer/peer.h"

/* What an unexpected message takes besides its data, roughly. */
enum { MESSAGE_OVERHEAD = 128 };

static inline int64_t credit_cost(int64_t size)
{
    return size + MESSAGE_OVERHEAD;
}

COLD void credit_send(struct weft_peer *peer);

static inline void credit_return(struct weft_peer *peer, int64_t amount)
{
    peer->credit_to_return += amount;
    if (UNLIKELY(peer->credit_to_return > parameters.eager_budget / 4))
        credit_send(peer);
}

void credit_start(void);
