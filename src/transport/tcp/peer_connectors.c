/* All of a peer's connectors: one for each candidate route at first, and later one for each
 * route that broke. */
#include "transport/tcp/tcp.h"

#include <stdio.h>
#include <string.h>

enum { FALLBACK_DELAY = 100 * MILLISECOND };

void tcp_connectors_start(struct tcp_peer *peer)
{
    struct tcp_routes candidates;
    tcp_routes_choose(&tcp.interfaces, &peer->interfaces, &candidates);
    for (int i = 0; i < candidates.route_count; i++) {
        if (!tcp_connector_create(peer, &candidates.routes[i])) {
            tcp_connectors_stop(peer);
            tcp_peer_schedule_failure(peer);
            return;
        }
    }
    LIST_FOR_EACH (item, &peer->connectors) {
        if (tcp_connector_at(item)->route.fallback)
            tcp_connector_wait(tcp_connector_at(item), FALLBACK_DELAY);
        else
            tcp_connector_start(tcp_connector_at(item));
    }
}

static struct tcp_connector *find_reopening(const struct tcp_peer *peer,
                                            const struct tcp_route *route)
{
    LIST_FOR_EACH (item, &peer->connectors) {
        struct tcp_connector *connector = tcp_connector_at(item);
        if (connector->reopening && connector->route.local == route->local &&
            tcp_address_equal(&connector->route.remote, &route->remote))
            return connector;
    }
    return NULL;
}

bool tcp_connectors_reopen(struct tcp_peer *peer, const struct tcp_route *route,
                           struct tcp_ends ends)
{
    struct tcp_connector *connector = find_reopening(peer, route);
    if (!connector)
        connector = tcp_connector_create(peer, route);
    if (!connector)
        return false;
    connector->reopening = true;
    connector->ends = ends;
    connector->outcome = "no answer";
    if (!tcp_connector_is_active(connector))
        connector->state = TCP_CONNECTOR_WAITING;
    /* The other broken routes may be all that is left now. */
    LIST_FOR_EACH (item, &peer->connectors) {
        tcp_connector_at(item)->paused = 0;
        if (tcp_connector_at(item)->reopening &&
            tcp_connector_at(item)->state == TCP_CONNECTOR_WAITING)
            tcp_connector_wait(tcp_connector_at(item), 0);
    }
    return true;
}

void tcp_connectors_stop(struct tcp_peer *peer)
{
    while (!list_is_empty(&peer->connectors))
        tcp_connector_destroy(tcp_connector_at(list_pop(&peer->connectors)));
}

bool tcp_connectors_are_done(const struct tcp_peer *peer)
{
    LIST_FOR_EACH (item, &peer->connectors)
        if (tcp_connector_at(item)->state != TCP_CONNECTOR_DONE)
            return false;
    return true;
}

bool tcp_connectors_are_accepted(const struct tcp_peer *peer)
{
    LIST_FOR_EACH (item, &peer->connectors) {
        const struct tcp_connector *connector = tcp_connector_at(item);
        if (connector->reopening && tcp_connector_is_active(connector) &&
            connector->state != TCP_CONNECTOR_CONNECTING)
            return true;
    }
    return false;
}

void tcp_connectors_describe(const struct tcp_peer *peer, char *text, size_t room)
{
    size_t used = 0;
    snprintf(text, room, "nothing (out of memory)");
    LIST_FOR_EACH (item, &peer->connectors) {
        const struct tcp_connector *connector = tcp_connector_at(item);
        char address[TCP_ADDRESS_TEXT_SIZE];
        if (connector->reopening == peer->was_connected && used < room)
            used += (size_t)snprintf(text + used, room - used, "%s%s (%s)", used ? ", " : "",
                                     tcp_address_text(&connector->route.remote, address),
                                     connector->outcome ? connector->outcome
                                                        : strerror(connector->error));
    }
}
