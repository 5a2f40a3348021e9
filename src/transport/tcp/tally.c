/* A proxy acknowledges data in the receiver's name, and loses what it holds when its connection
 * breaks. Such frames cannot be sent again, but their loss is found: after a break, once all is
 * acknowledged, each side tells the other how many it has sent. */
#include "transport/tcp/tcp.h"

void tcp_tally_send_if_due(struct tcp_peer *peer)
{
    if (!peer->tally.owed || peer->lost)
        return;
    for (int i = 0; i < peer->link_count; i++)
        if (!list_is_empty(&peer->links[i]->out.chunks))
            return;
    peer->tally.owed = false;
    tcp_output_signal(peer->links[0], TCP_TALLY);
}

/* Ticks are counted, so time in which this process does not read is not held against the peer. */
static void tick(struct event_timer *timer)
{
    struct tcp_peer *peer = CONTAINER_OF(timer, struct tcp_peer, tally.timer);
    struct tcp_tally *tally = &peer->tally;
    if (peer->arrivals.next >= tally->promised)
        return;
    tally->ticks = peer->arrivals.next == tally->missing ? tally->ticks + 1 : 0;
    tally->missing = peer->arrivals.next;
    if (tally->ticks > parameters.tcp_timeout)
        tcp_peer_give_up(peer, "data was acknowledged but never arrived, as behind a proxy");
    else
        event_timer_start(&tcp.loop, timer, SECOND);
}

void tcp_tally_take(struct tcp_peer *peer, uint64_t number)
{
    struct tcp_tally *tally = &peer->tally;
    tally->promised = MAX(tally->promised, number);
    if (peer->arrivals.next >= tally->promised || event_timer_is_running(&tally->timer))
        return;
    tally->missing = peer->arrivals.next;
    tally->ticks = 0;
    tally->timer.expired = tick;
    event_timer_start(&tcp.loop, &tally->timer, SECOND);
}
