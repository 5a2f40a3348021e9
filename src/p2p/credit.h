/* Flow control. A sender spends credit on each eager message, and gets it back in batches as the
 * receiver consumes them. Without credit it only announces messages. */
#pragma once

#include "base/parameter.h"
#include "p2p/peer.h"

/* What an unexpected message takes besides its data, roughly. */
enum { MESSAGE_OVERHEAD = 128 };

static inline int64_t credit_price(int64_t size)
{
    return size + MESSAGE_OVERHEAD;
}

COLD void credit_report(struct weft_peer *peer);

static inline void credit_repay(struct weft_peer *peer, int64_t amount)
{
    peer->credit_owed += amount;
    if (UNLIKELY(peer->credit_owed > parameters.eager_budget / 4))
        credit_report(peer);
}

void credit_start(void);
