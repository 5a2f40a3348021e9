/* A peer's rails and links, from first contact to its failure or disconnection. */
#include "base/counter.h"
#include "transport/tcp/tcp.h"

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

/* Takes the link from its peer, and returns the completion that it owes. */
static struct weft_completion *close_link(struct tcp_link *link)
{
    struct tcp_peer *peer = link->peer;
    struct weft_completion *completion = link->out.completion;
    int at = 0;
    while (peer->links[at] != link)
        at++;
    for (peer->link_count--; at < peer->link_count; at++)
        peer->links[at] = peer->links[at + 1];
    peer->lost = true;
    tcp_balance(peer);
    tcp_link_destroy(link);
    return completion;
}

void tcp_peer_lose_link(struct tcp_link *link, const char *why)
{
    struct tcp_peer *peer = link->peer;
    if (!peer->lost) {
        snprintf(peer->loss, sizeof peer->loss, "%s", why);
        peer->wanted = false;
    }
    struct weft_completion *completion = close_link(link);
    peer->wanted |= completion != NULL;
    tcp_peer_doubt(peer);
    if (completion)
        completion->complete(completion, false);
}

void tcp_peer_doubt(struct tcp_peer *peer)
{
    if (!peer->reported && !tcp_timer_is_set(&peer->verdict))
        tcp_timer_set(&peer->verdict, GRACE);
}

void tcp_peer_want(struct tcp_peer *peer)
{
    bool first = !peer->wanted;
    peer->wanted = true;
    if (peer->lost)
        tcp_peer_doubt(peer);
    else if (first)
        tcp_calls_start(peer);
}

static void explain(const struct tcp_peer *peer, char *text, size_t room)
{
    const char *here = tcp.card.host, *there = peer->card.host;
    char tried[WEFT_REASON_SIZE];
    if (peer->leaving) {
        snprintf(text, room, "it has ended on %s; send it nothing after it has finalized", there);
    } else if (peer->lost) {
        snprintf(text, room,
                 "the TCP connection from %s to %s broke (%s); check that process and the network",
                 here, there, peer->loss);
    } else {
        tcp_calls_describe(peer, tried, sizeof tried);
        snprintf(text, room,
                 "%s cannot reach port %u of %s, having tried %s; check firewalls, and set "
                 "tcp_include to a network that both are on",
                 here, peer->card.port, there, tried);
    }
}

static void pass_verdict(struct tcp_timer *timer)
{
    struct tcp_peer *peer = CONTAINER_OF(timer, struct tcp_peer, verdict);
    if (peer->lost ? peer->leaving && !peer->wanted : peer->link_count > 0)
        return;
    for (int i = 0; i < peer->link_count; i++) {
        if (tcp_input_read(peer->links[i])) {
            tcp_timer_set(timer, 0);
            return;
        }
    }
    char reason[2 * WEFT_REASON_SIZE];
    explain(peer, reason, sizeof reason);
    peer->reported = peer->lost = true;
    tcp_calls_stop(peer);
    while (peer->link_count > 0)
        tcp_peer_lose_link(peer->links[0], reason);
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
    struct tcp_card card;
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
    peer->verdict.expire = pass_verdict;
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
    while (peer->link_count > 0) {
        if (!tcp_is_forked())
            tcp_output_say_goodbye(peer->links[0]);
        close_link(peer->links[0]);
    }
    tcp_calls_stop(peer);
    tcp_timer_cancel(&peer->verdict);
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

static bool has_the_lower_name(const struct tcp_peer *peer)
{
    return compare_names(&peer->name, &tcp.host->name) < 0;
}

/* When both sides call at once, the lower name chooses: once it has responded on a call of its own,
 * it keeps room for that. The higher name yields, and so the two cannot refuse each other. */
bool tcp_peer_has_room(const struct tcp_peer *peer, struct tcp_ends ends)
{
    int taken = peer->link_count;
    for (int i = 0; i < peer->link_count; i++)
        if (share_an_interface(peer->links[i]->ends, ends))
            return false;
    for (int i = 0; i < peer->call_count && !has_the_lower_name(peer); i++) {
        if (peer->calls[i].state != TCP_CALL_RESPONDED)
            continue;
        if (share_an_interface(peer->calls[i].ends, ends))
            return false;
        taken++;
    }
    return taken < peer->rail_count && !peer->lost;
}

/* Both sides should send short frames on the same link, where they carry each other's
 * acknowledgements, so ties go by the interfaces of the lower name. */
static bool is_better(const struct tcp_link *a, const struct tcp_link *b)
{
    if (a->nominal_speed != b->nominal_speed)
        return a->nominal_speed > b->nominal_speed;
    return has_the_lower_name(a->peer) ? a->ends.remote < b->ends.remote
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
    tcp_balance(peer);
}
