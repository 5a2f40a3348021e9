/* Carrying on when a link has broken: its chunks move to another or wait for one, its route is
 * called again, and the user is told. A peer that has no link for too long is reported as failed.
 */
#include "base/counter.h"
#include "transport/tcp/tcp.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    TICK = 250 * MILLISECOND,
    LONGEST_TICK = SECOND, /* beyond which this process was stopped, and could not call */
    SECONDS_BETWEEN_WARNINGS = 60,
};

/* One fault breaks the links to many peers, and may come and go. */
static bool is_time_to_warn(int64_t *warned_at)
{
    int64_t now = clock_now();
    if (*warned_at != 0 && (now - *warned_at) / SECOND < SECONDS_BETWEEN_WARNINGS)
        return false;
    *warned_at = now;
    return true;
}

static void warn(const struct tcp_peer *peer, const char *consequence)
{
    const struct tcp_route *route = &peer->outage.route;
    char address[TCP_ADDRESS_TEXT_SIZE];
    tcp.host->warn(
        "the rail from %s (%s) to rank %" PRIu64 " on %s (%s) broke (%s); %s; check that network",
        tcp.card.host, route->local ? tcp.names.of[route->local->interface] : "lo", peer->name.rank,
        peer->card.host, tcp_address_text(&route->remote, address), peer->loss, consequence);
}

/* Both ends come to see the break, and the lower name speaks for them. */
void tcp_outage_tell(struct tcp_peer *peer)
{
    static int64_t warned_at[TCP_ADDRESS_LIMIT + 1];
    const struct tcp_address *local = peer->outage.route.local;
    if (peer->outage.untold && !peer->lost && !tcp_peer_has_lower_name(peer) &&
        is_time_to_warn(&warned_at[local ? local->interface : TCP_ADDRESS_LIMIT]))
        warn(peer, "nothing is lost, and it is used again as soon as it works");
    peer->outage.untold = false;
}

static void tell_of_last_rail(struct tcp_peer *peer)
{
    static int64_t warned_at;
    char consequence[WEFT_REASON_SIZE];
    snprintf(consequence, sizeof consequence,
             "none is left, so that rank counts as failed unless one is back in %d s",
             (int)parameters.tcp_outage_time);
    if (is_time_to_warn(&warned_at))
        warn(peer, consequence);
    peer->outage.untold = false;
}

bool tcp_outage_is_too_long(const struct tcp_peer *peer)
{
    return peer->outage.duration >= parameters.tcp_outage_time * SECOND;
}

static void set_tick(struct tcp_outage *outage)
{
    outage->ticked_at = clock_now();
    event_timer_start(&tcp.loop, &outage->timer, TICK);
}

static void tick(struct event_timer *timer)
{
    struct tcp_peer *peer = CONTAINER_OF(timer, struct tcp_peer, outage.timer);
    if (!tcp_calls_are_accepted(peer))
        peer->outage.duration += MIN(clock_now() - peer->outage.ticked_at, LONGEST_TICK);
    if (tcp_outage_is_too_long(peer))
        tcp_peer_doubt(peer);
    else
        set_tick(&peer->outage);
}

void tcp_outage_init(struct tcp_peer *peer)
{
    list_init(&peer->outage.stranded);
    peer->outage.timer.expired = tick;
}

static void strand(struct tcp_outage *outage, struct list *chunks)
{
    if (list_is_empty(&outage->stranded) && !list_is_empty(chunks)) {
        list_append(&tcp.outages, &outage->link);
        tcp_hold(true);
    }
    tcp_chunks_move(&outage->stranded, chunks);
}

/* A network that drops only large packets would let us reopen its links for ever. */
static void count_stall(struct tcp_peer *peer, struct tcp_chunk *first)
{
    enum { FAIR_TRIAL = 3 };
    if (++first->stalls >= FAIR_TRIAL &&
        first->stalls * tcp_stall_time() >= parameters.tcp_outage_time * SECOND)
        tcp_peer_give_up(peer, "it opens but carries no data, as when MTUs differ");
}

/* A link that is reopened is the youngest, so chunks that keep stalling get to try every rail. */
static struct tcp_link *oldest_link(const struct tcp_peer *peer)
{
    struct tcp_link *oldest = peer->links[0];
    for (int i = 1; i < peer->link_count; i++)
        if (peer->links[i]->opened_at < oldest->opened_at)
            oldest = peer->links[i];
    return oldest;
}

/* The link must have been taken from its peer. */
void tcp_outage_begin(struct tcp_link *link, struct list *chunks, bool silent)
{
    struct tcp_peer *peer = link->peer;
    struct tcp_outage *outage = &peer->outage;
    counters.tcp_breaks++;
    peer->tally.owed = true;
    tcp_health_watch();
    if (silent && !list_is_empty(chunks))
        count_stall(peer, tcp_chunk_at(chunks->next));
    if (peer->link_count > 0) {
        tcp_output_adopt(oldest_link(peer), chunks);
        tcp_health_try_links(peer, TCP_ALARM);
    } else {
        strand(outage, chunks);
        set_tick(outage);
    }
    if (!tcp_calls_reopen(peer, &link->route, link->ends))
        tcp_peer_give_up(peer, "out of memory");
    outage->route = link->route;
    outage->untold = true;
    /* A reset may be the death of the peer, which is for the launcher to report. */
    if (silent && peer->link_count > 0)
        tcp_outage_tell(peer);
    else if (silent)
        tell_of_last_rail(peer);
}

void tcp_outage_end(struct tcp_peer *peer, struct list *stranded)
{
    struct tcp_outage *outage = &peer->outage;
    event_timer_stop(&tcp.loop, &outage->timer);
    outage->duration = 0;
    if (list_is_empty(&outage->stranded))
        return;
    tcp_chunks_move(stranded, &outage->stranded);
    list_remove(&outage->link);
    tcp_hold(false);
}

void tcp_outage_note_link(struct tcp_link *link)
{
    struct list stranded = LIST_EMPTY(stranded);
    tcp_outage_end(link->peer, &stranded);
    tcp_output_adopt(link, &stranded);
    if (link->peer->tally.owed)
        tcp_health_watch();
    tcp_outage_tell(link->peer);
}
