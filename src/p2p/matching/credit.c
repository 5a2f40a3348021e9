#include "p2p/matching/credit.h"

#include "p2p/am/active_message.h"

/* If this fails, the next credit_return tries again. */
void credit_send(struct weft_peer *peer)
{
    if (am_send(peer, AM_CREDIT, &peer->credit_to_return, NULL, 0) == 0)
        peer->credit_to_return = 0;
}

static int handle_credit(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    int64_t amount = *(const int64_t *)header;
    if (amount < 0 || amount > parameters.eager_budget - peer->credit)
        return am_malformed(peer, "more credit than was spent");
    peer->credit += amount;
    return 0;
}

void credit_start(void)
{
    am_handlers[AM_CREDIT] =
        (struct am_handler){.header_size = sizeof(int64_t), .handle = handle_credit};
}
