#include "p2p/credit.h"

#include "p2p/wire.h"

/* If this fails the debt stays, and the next repayment tries again. */
void credit_report(struct weft_peer *peer)
{
    if (wire_send(peer, FRAME_CREDIT, &peer->credit_owed, NULL, 0) == 0)
        peer->credit_owed = 0;
}

static int handle_credit(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    int64_t amount = *(const int64_t *)header;
    if (amount < 0 || amount > parameters.eager_budget - peer->credit)
        return wire_bad_frame(peer, "more credit than was spent");
    peer->credit += amount;
    return 0;
}

void credit_start(void)
{
    frame_handlers[FRAME_CREDIT] =
        (struct frame_handler){.header_size = sizeof(int64_t), .handle = handle_credit};
}
