/* A peer's calls: by all promising routes at first contact, and later by those that broke. */
#include "transport/tcp/tcp.h"

#include <stdio.h>
#include <string.h>

enum { RESERVE_DELAY = 100 * MILLISECOND };

void tcp_calls_start(struct tcp_peer *peer)
{
    struct tcp_plan plan;
    tcp_plan_routes(&tcp.card, &peer->card, &plan);
    for (int i = 0; i < plan.route_count; i++) {
        if (!tcp_call_create(peer, &plan.routes[i])) {
            tcp_calls_stop(peer);
            tcp_peer_doubt(peer);
            return;
        }
    }
    LIST_FOR_EACH (item, &peer->calls) {
        if (tcp_call_at(item)->route.reserve)
            tcp_call_wait(tcp_call_at(item), RESERVE_DELAY);
        else
            tcp_call_dial(tcp_call_at(item));
    }
}

static struct tcp_call *find_reopening(const struct tcp_peer *peer, const struct tcp_route *route)
{
    LIST_FOR_EACH (item, &peer->calls) {
        struct tcp_call *call = tcp_call_at(item);
        if (call->reopening && call->route.local == route->local &&
            tcp_address_equal(&call->route.remote, &route->remote))
            return call;
    }
    return NULL;
}

bool tcp_calls_reopen(struct tcp_peer *peer, const struct tcp_route *route, struct tcp_ends ends)
{
    struct tcp_call *call = find_reopening(peer, route);
    if (!call)
        call = tcp_call_create(peer, route);
    if (!call)
        return false;
    call->reopening = true;
    call->ends = ends;
    call->outcome = "no answer";
    if (!tcp_call_is_ringing(call))
        call->state = TCP_CALL_WAITING;
    /* The other broken routes may be all that is left now. */
    LIST_FOR_EACH (item, &peer->calls) {
        tcp_call_at(item)->paused = 0;
        if (tcp_call_at(item)->reopening && tcp_call_at(item)->state == TCP_CALL_WAITING)
            tcp_call_wait(tcp_call_at(item), 0);
    }
    return true;
}

void tcp_calls_stop(struct tcp_peer *peer)
{
    while (!list_is_empty(&peer->calls))
        tcp_call_destroy(tcp_call_at(list_pop(&peer->calls)));
}

bool tcp_calls_are_over(const struct tcp_peer *peer)
{
    LIST_FOR_EACH (item, &peer->calls)
        if (tcp_call_at(item)->state != TCP_CALL_OVER)
            return false;
    return true;
}

bool tcp_calls_are_accepted(const struct tcp_peer *peer)
{
    LIST_FOR_EACH (item, &peer->calls) {
        const struct tcp_call *call = tcp_call_at(item);
        if (call->reopening && tcp_call_is_ringing(call) && call->state != TCP_CALL_CONNECTING)
            return true;
    }
    return false;
}

void tcp_calls_describe(const struct tcp_peer *peer, char *text, size_t room)
{
    size_t used = 0;
    snprintf(text, room, "nothing (out of memory)");
    LIST_FOR_EACH (item, &peer->calls) {
        const struct tcp_call *call = tcp_call_at(item);
        char address[TCP_ADDRESS_TEXT_SIZE];
        if (call->reopening == peer->joined && used < room)
            used += (size_t)snprintf(text + used, room - used, "%s%s (%s)", used ? ", " : "",
                                     tcp_address_text(&call->route.remote, address),
                                     call->outcome ? call->outcome : strerror(call->error));
    }
}
