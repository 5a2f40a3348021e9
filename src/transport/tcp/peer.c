/* A peer's rails and links, from first contact to its failure or disconnection. */
#include "base/counter.h"
#include "bootstrap/bootstrap.h"
#include "transport/tcp/tcp.h"

#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* When a rank dies, the launcher should get to name it before its peers complain. Meanwhile, too,
 * the other links are read to their end, and an unreachable peer may reach us. */
enum { GRACE = SECOND };

static void *names; /* a tree of the names in all peers */

static int compare_names(const void *left, const void *right)
{
    const struct weft_name *a = left, *b = right;
    if (a->job != b->job)
        return a->job < b->job ? -1 : 1;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

struct tcp_peer *tcp_peer_named(const struct weft_name *name)
{
    struct weft_name **found =
        tcp.host->peer_named(name) ? tfind(name, &names, compare_names) : NULL;
    return found ? CONTAINER_OF(*found, struct tcp_peer, name) : NULL;
}

static void remove_link(struct tcp_link *link)
{
    struct tcp_peer *peer = link->peer;
    int at = 0;
    while (peer->links[at] != link)
        at++;
    for (peer->link_count--; at < peer->link_count; at++)
        peer->links[at] = peer->links[at + 1];
    tcp_balance(peer);
}

/* For a peer that is lost. It may have taken a piece whose acknowledgement went astray. */
static void abandon_chunks(struct tcp_peer *peer, struct list *chunks)
{
    while (!list_is_empty(chunks)) {
        struct tcp_chunk *chunk = tcp_chunk_at(list_pop(chunks));
        bool taken = chunk->piece_number < peer->taken;
        peer->wanted |= chunk->completion && !taken;
        tcp_chunk_finish(chunk, taken);
    }
}

void tcp_peer_lose_link(struct tcp_link *link, int error)
{
    struct tcp_peer *peer = link->peer;
    const char *why = error ? strerror(error) : "closed by the other side";
    struct list chunks = LIST_EMPTY(chunks);
    remove_link(link);
    tcp_output_trim(link, true);
    tcp_output_surrender(link, &chunks);
    if (!tcp_chunks_are_whole(&chunks))
        tcp_peer_give_up(peer, why);
    if (peer->lost) {
        abandon_chunks(peer, &chunks);
        tcp_peer_doubt(peer);
    } else {
        snprintf(peer->loss, sizeof peer->loss, "%s", why);
        bool reset = error == 0 || error == ECONNRESET || error == EPIPE || error == ECONNABORTED;
        tcp_outage_begin(link, &chunks, !reset);
        tcp_socket_reset_on_close(link->watch.descriptor);
    }
    tcp_link_destroy(link);
}

void tcp_peer_give_up(struct tcp_peer *peer, const char *why)
{
    if (peer->lost)
        return;
    snprintf(peer->loss, sizeof peer->loss, "%s", why);
    peer->lost = true;
    peer->wanted = false;
    tcp_balance(peer);
    tcp_peer_doubt(peer);
}

/* Part of a frame has moved, so the stream cannot go on. Any other transport would have crashed. */
void tcp_peer_blame_buffer(const struct tcp_peer *peer, struct iovec part, bool sending)
{
    tcp.host->warn("the buffer of a message %s rank %" PRIu64 " cannot be %s within the %zu bytes "
                   "at %p, so the job ends; check the call's count and datatype, and that the "
                   "buffer has not been freed",
                   sending ? "to" : "from", peer->name.rank, sending ? "read" : "written",
                   part.iov_len, part.iov_base);
    bootstrap_abort(1);
}

void tcp_peer_doubt(struct tcp_peer *peer)
{
    if (!peer->reported && !event_timer_is_running(&peer->verdict))
        event_timer_start(&tcp.loop, &peer->verdict, GRACE);
}

void tcp_peer_want(struct tcp_peer *peer)
{
    bool first = !peer->wanted;
    peer->wanted = true;
    if (peer->lost)
        tcp_peer_doubt(peer);
    else if (first && !peer->joined)
        tcp_calls_start(peer);
}

static void explain(const struct tcp_peer *peer, char *text, size_t room)
{
    const char *here = tcp.card.host, *there = peer->card.host;
    char tried[WEFT_REASON_SIZE];
    tcp_calls_describe(peer, tried, sizeof tried);
    if (peer->leaving) {
        snprintf(text, room, "it has ended on %s; send it nothing after it has finalized", there);
    } else if (peer->lost) {
        snprintf(text, room,
                 "the TCP connection from %s to %s broke (%s); check that process and the network",
                 here, there, peer->loss);
    } else if (tcp_outage_is_too_long(peer)) {
        snprintf(text, room,
                 "no rail from %s to %s has worked for %d s, having tried %s; check that host and "
                 "the network, or raise tcp_outage_time",
                 here, there, (int)parameters.tcp_outage_time, tried);
    } else if (peer->joined) {
        snprintf(text, room,
                 "the TCP connection from %s to %s broke (%s) and cannot be reopened, having tried "
                 "%s; check that process",
                 here, there, peer->loss, tried);
    } else {
        snprintf(text, room,
                 "%s cannot reach port %u of %s, having tried %s; check firewalls, and set "
                 "tcp_include to a network that both are on",
                 here, peer->card.port, there, tried);
    }
}

static void abandon_stranded_chunks(struct tcp_peer *peer)
{
    struct list chunks = LIST_EMPTY(chunks);
    tcp_outage_end(peer, &chunks);
    abandon_chunks(peer, &chunks);
}

static void pass_verdict(struct event_timer *timer)
{
    struct tcp_peer *peer = CONTAINER_OF(timer, struct tcp_peer, verdict);
    if (peer->leaving) {
        abandon_stranded_chunks(peer);
        if (!peer->wanted)
            return;
    }
    /* One route's refusal does not outweigh another's consent. The refusal will come again. */
    if (!peer->lost && !tcp_outage_is_too_long(peer) && tcp_calls_are_accepted(peer))
        return;
    for (int i = 0; i < peer->link_count; i++) {
        if (tcp_input_read(peer->links[i])) {
            event_timer_start(&tcp.loop, timer, 0);
            return;
        }
    }
    char reason[3 * WEFT_REASON_SIZE];
    explain(peer, reason, sizeof reason);
    peer->reported = peer->lost = true;
    tcp_calls_stop(peer);
    while (peer->link_count > 0)
        tcp_peer_lose_link(peer->links[0], 0);
    abandon_stranded_chunks(peer);
    tcp.host->peer_failed(peer->owner, reason);
}

static void describe(struct tcp_rail *rail, const struct tcp_route *route)
{
    char address[TCP_ADDRESS_TEXT_SIZE];
    snprintf(rail->description, sizeof rail->description, "%s%sto %s",
             route->local ? tcp.names.of[route->local->interface] : "", route->local ? " " : "",
             tcp_address_text(&route->remote, address));
}

int tcp_reach(struct weft_peer *owner, const struct weft_name *name, const void *address,
              size_t size, struct weft_endpoint *endpoints[WEFT_RAIL_LIMIT])
{
    struct tcp_interfaces card;
    struct tcp_plan plan;
    if (!tcp_card_parse(address, size, &card) || compare_names(name, &tcp.host->name) == 0)
        return 0;
    tcp_plan_routes(&tcp.card, &card, &plan);
    struct tcp_peer *peer = calloc(1, sizeof *peer + (size_t)plan.rail_count * sizeof *peer->rails);
    if (!peer)
        return -1;
    peer->owner = owner;
    peer->name = *name;
    peer->card = card;
    peer->verdict.expired = pass_verdict;
    list_init(&peer->calls);
    tcp_outage_init(peer);
    peer->rail_count = peer->rails_in_use = plan.rail_count;
    if (!tsearch(&peer->name, &names, compare_names)) {
        free(peer);
        return -1;
    }
    for (int i = 0; i < peer->rail_count; i++) {
        struct tcp_rail *rail = &peer->rails[i];
        rail->peer = peer;
        rail->endpoint = (struct weft_endpoint){.transport = &tcp_transport,
                                                .peer = owner,
                                                .description = rail->description,
                                                .rail = (uint32_t)i,
                                                .frame_limit = TCP_FRAME_LIMIT,
                                                .eager_limit = (size_t)parameters.tcp_eager_limit};
        describe(rail, &plan.routes[i]);
        endpoints[i] = &rail->endpoint;
    }
    tcp_balance(peer);
    return peer->rail_count;
}

void tcp_disconnect(struct weft_endpoint *endpoint)
{
    struct tcp_peer *peer = tcp_rail_of(endpoint)->peer;
    if (--peer->rails_in_use > 0)
        return;
    for (int i = 0; i < peer->link_count; i++) {
        if (!event_loop_is_inherited(&tcp.loop))
            tcp_output_say_goodbye(peer->links[i]);
        tcp_link_destroy(peer->links[i]);
    }
    struct list stranded = LIST_EMPTY(stranded);
    tcp_outage_end(peer, &stranded);
    tcp_chunks_free(&stranded);
    tcp_arrivals_clear(&peer->arrivals);
    tcp_calls_stop(peer);
    event_timer_stop(&tcp.loop, &peer->verdict);
    event_timer_stop(&tcp.loop, &peer->tally.timer);
    tdelete(&peer->name, &names, compare_names);
    free(peer);
}

struct tcp_ends tcp_peer_ends(const struct tcp_peer *peer, int descriptor)
{
    struct tcp_address local = tcp_address_of_end(descriptor, true);
    struct tcp_address remote = tcp_address_of_end(descriptor, false);
    return (struct tcp_ends){tcp_card_interface(&tcp.card, &local),
                             tcp_card_interface(&peer->card, &remote)};
}

static bool share_an_interface(struct tcp_ends a, struct tcp_ends b)
{
    return (a.local == b.local && a.local != TCP_NO_INTERFACE) ||
           (a.remote == b.remote && a.remote != TCP_NO_INTERFACE);
}

bool tcp_peer_has_lower_name(const struct tcp_peer *peer)
{
    return compare_names(&peer->name, &tcp.host->name) < 0;
}

bool tcp_peer_lacks(const struct tcp_peer *peer, struct tcp_ends ends)
{
    for (int i = 0; i < peer->link_count; i++)
        if (share_an_interface(peer->links[i]->ends, ends))
            return false;
    return peer->link_count < peer->rail_count && !peer->lost;
}

/* When both sides call at once, the lower name chooses: once it has responded on a call of its own,
 * it keeps room for that. The higher name yields, and so the two cannot refuse each other. */
bool tcp_peer_has_room(const struct tcp_peer *peer, struct tcp_ends ends)
{
    int taken = peer->link_count;
    LIST_FOR_EACH (item, &peer->calls) {
        const struct tcp_call *call = tcp_call_at(item);
        if (call->state != TCP_CALL_RESPONDED || tcp_peer_has_lower_name(peer))
            continue;
        if (share_an_interface(call->ends, ends))
            return false;
        taken++;
    }
    return taken < peer->rail_count && tcp_peer_lacks(peer, ends);
}

/* Both sides should send short frames on the same link, where they carry each other's
 * acknowledgements, so ties go by the interfaces of the lower name. */
static bool is_better(const struct tcp_link *a, const struct tcp_link *b)
{
    if (a->nominal_speed != b->nominal_speed)
        return a->nominal_speed > b->nominal_speed;
    return tcp_peer_has_lower_name(a->peer) ? a->ends.remote < b->ends.remote
                                            : a->ends.local < b->ends.local;
}

void tcp_peer_add_link(struct tcp_link *link)
{
    struct tcp_peer *peer = link->peer;
    int at = peer->link_count++;
    for (; at > 0 && is_better(link, peer->links[at - 1]); at--)
        peer->links[at] = peer->links[at - 1];
    peer->links[at] = link;
    counters.tcp_links++;
    peer->joined = true;
    if (!peer->lost)
        event_timer_stop(&tcp.loop, &peer->verdict);
    tcp_balance(peer);
    tcp_outage_note_link(link);
}
