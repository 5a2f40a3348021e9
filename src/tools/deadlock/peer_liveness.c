#include "tools/deadlock/peer_liveness.h"

#include "p2p/peer/peer.h"
#include "tools/deadlock/exits.h"
#include "tools/deadlock/out_of_band.h"
#include "transport/registry.h"

#include <stdlib.h>

enum { PING, PONG }; /* an out-of-band message's number */

/* A rank is pinged again only once it has replied, so pings never pile up. */
static struct ping_state {
    bool is_pinged, needs_pong;
    uint32_t pongs;
} * pings; /* by rank */

static bool has_table(void)
{
    return pings || (pings = calloc(this_job.size, sizeof *pings));
}

static void send_message(int rank, uint32_t number)
{
    oob_send(rank, OOB_PING, number, "", 1);
}

static enum task_outcome send_pongs(struct task *task)
{
    (void)task;
    for (int rank = 0; rank < this_job.size; rank++) {
        if (pings[rank].needs_pong)
            send_message(rank, PONG);
        pings[rank].needs_pong = false;
    }
    return TASK_FINISHED;
}

static void handle_message(int from, struct oob_fragment fragment)
{
    static struct task pong_task = {.run = send_pongs};
    if (!bootstrap_can_relay() || from >= this_job.size || !has_table())
        return;
    if (fragment.number == PING) {
        pings[from].needs_pong = true;
        progress_defer(&pong_task);
    } else {
        pings[from].is_pinged = false;
        pings[from].pongs++;
    }
}

static void send_ping(int rank)
{
    exits_ask();
    if (!pings[rank].is_pinged && !rank_has_exited(rank))
        send_message(rank, PING);
    pings[rank].is_pinged = true;
}

static struct weft_presence liveness_of(struct weft_peer *peer, bool ask)
{
    int rank = peer->process;
    if (!bootstrap_can_relay() || rank >= this_job.size || !has_table())
        return (struct weft_presence){0};
    if (ask)
        send_ping(rank);
    return (struct weft_presence){pings[rank].pongs, rank_has_exited(rank)};
}

void peer_liveness_start(void)
{
    oob_set_handler(OOB_PING, handle_message);
    transports.presence = liveness_of;
}
